// The control plane: a sandbox's life, lists, snapshots and forks.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const { describe, test } = require('node:test');
const { Sandbox } = require('e2b');
const { sharedServer, until, run, background } = require('./harness');

const server = sharedServer();
const stateOf = async (sandbox) => (await sandbox.getInfo()).state;
const idsOf = async (options) => (await Sandbox.list(options).nextItems()).map((one) => one.sandboxId);
const sleeps = async (sandbox) => (await sandbox.commands.list()).length;

describe('sandboxes', { concurrency: 4 }, () => {
  test('one runs until it is killed, and leaves only its log', async () => {
    const sandbox = await Sandbox.create({ envs: { GREETING: 'hello' }, metadata: { 'k y': 'v&1=%' } });
    const id = sandbox.sandboxId;
    assert.match(id, /^[0-9a-f]{32}$/);
    assert.equal(await run(sandbox, 'echo $GREETING; touch /tmp/audited'), 'hello');
    const info = await sandbox.getInfo();
    assert.deepEqual([info.templateId, info.state, info.metadata], ['base', 'running', { 'k y': 'v&1=%' }]);
    assert.ok(info.endAt - info.startedAt >= 300e3 && info.memoryMB <= 2048);
    assert.deepEqual(await idsOf({ query: { metadata: { 'k y': 'v&1=%' } } }), [id]);

    assert.equal(await Sandbox.kill(id), true);
    assert.equal(await sandbox.isRunning(), false);
    assert.equal(await Sandbox.kill(id), false);
    await assert.rejects(Sandbox.connect(id), { name: 'SandboxNotFoundError' });
    for (const folder of ['sandboxes', 'serve/sandboxes']) assert.ok(!fs.existsSync(`${server.folder}/${folder}/${id}`));
    const log = fs.readFileSync(`${server.folder}/serve/audit/${id}.jsonl`, 'utf8');
    assert.match(log, /\/tmp\/audited/);
    assert.match(log, /"effects"/);
  });

  test('its time can be lengthened and shortened, and then it goes', async () => {
    const sandbox = await Sandbox.create({ timeoutMs: 100e3 });
    const { endAt } = await sandbox.getInfo();
    await sandbox.connect({ timeoutMs: 5e3 });
    assert.deepEqual((await sandbox.getInfo()).endAt, endAt);
    await sandbox.connect({ timeoutMs: 600e3 });
    assert.ok((await sandbox.getInfo()).endAt - endAt >= 500e3);
    await assert.rejects(sandbox.setTimeout(25 * 3600e3), /--timeout allows at most 86400 seconds/);
    await sandbox.setTimeout(1e3);
    await until(() => !fs.existsSync(`${server.folder}/serve/sandboxes/${sandbox.sandboxId}`));
    assert.equal(await sandbox.isRunning(), false);
  });

  test('a pause keeps its processes, or only its files', async () => {
    const sandbox = await Sandbox.create();
    await sandbox.files.write('kept', 'text');
    await background(sandbox);
    for (const [keepMemory, processes] of [[true, 1], [true, 1], [false, 0], [true, 0]]) {
      assert.equal(await sandbox.pause({ keepMemory }), true);
      assert.equal(await sandbox.pause(), false);
      assert.deepEqual([await stateOf(sandbox), await sandbox.isRunning()], ['paused', false]);
      await sandbox.connect();
      assert.deepEqual([await sandbox.files.read('kept'), await sleeps(sandbox)], ['text', processes]);
    }
    await background(sandbox);
    await sandbox.pause();
    const cold = await server.call('POST', `/v2/sandboxes/${sandbox.sandboxId}/connect`, { memory: false });
    assert.deepEqual([cold.status, await sandbox.files.read('kept'), await sleeps(sandbox)], [201, 'text', 0]);
    await sandbox.pause({ keepMemory: false });
    assert.equal(await sandbox.kill(), true);
  });

  test('it pauses when its time is up, and a request wakes it', async () => {
    const sandbox = await Sandbox.create({ lifecycle: { onTimeout: 'pause', autoResume: true } });
    await background(sandbox);
    await sandbox.setTimeout(1e3);
    await until(() => fs.existsSync(`${server.folder}/serve/sandboxes/${sandbox.sandboxId}/memory/manifest`));
    assert.equal(await stateOf(sandbox), 'paused');
    assert.deepEqual(await Promise.all([sleeps(sandbox), sleeps(sandbox), sleeps(sandbox)]), [1, 1, 1]);
    assert.equal(await stateOf(sandbox), 'running');
  });

  test('a list is filtered, sorted and paged', async () => {
    const metadata = { test: 'list' };
    const made = [];
    for (let i = 0; i < 3; i++) made.push(await Sandbox.create({ metadata }));
    const ids = made.map((one) => one.sandboxId);
    await made[1].pause({ keepMemory: false });
    assert.deepEqual(await idsOf({ query: { metadata }, order: 'asc' }), ids);
    assert.deepEqual(await idsOf({ query: { metadata, state: ['paused'] } }), [ids[1]]);
    assert.deepEqual(await idsOf({ query: { metadata, template: 'other' } }), []);
    assert.deepEqual(await idsOf({ query: { metadata, startedAfter: (await made[2].getInfo()).startedAt } }), [ids[2]]);
    const pages = Sandbox.list({ query: { metadata }, limit: 2 });
    assert.deepEqual((await pages.nextItems()).map((one) => one.sandboxId), [ids[2], ids[1]]);
    await made[1].kill();
    assert.deepEqual([(await pages.nextItems()).map((one) => one.sandboxId), pages.hasNext], [[ids[0]], false]);
  });

  test('a snapshot is a template, and its sandboxes outlast it', async () => {
    const source = await Sandbox.create({ envs: { KEPT: 'yes' } });
    await source.files.write('note', 'first');
    await source.createSnapshot({ name: 'warm' });
    await source.files.write('note', 'second');
    const { snapshotId, names } = await source.createSnapshot({ name: 'warm' });
    assert.deepEqual([snapshotId, names], ['warm:default', ['warm:default']]);
    assert.deepEqual(await source.listSnapshots().nextItems(), [{ snapshotId, names }]);
    await source.kill();
    const copy = await Sandbox.create('warm');
    assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false]);
    await copy.pause();
    await copy.connect();
    assert.equal(await run(copy, 'echo $KEPT $(cat note)'), 'yes second');
    await assert.rejects(Sandbox.create('warm'), /not found/);
    await assert.rejects(copy.createSnapshot({ name: 'base' }), /a template is called base/);
    await assert.rejects(copy.createSnapshot({ name: '../key' }), /^\w+: 400/);
  });

  test('forks go their own ways', async () => {
    const source = await Sandbox.create();
    await source.files.write('note', 'before');
    await background(source);
    const [one, other] = await source.fork({ count: 2 });
    await one.files.write('note', 'after');
    assert.deepEqual(await Promise.all([source, one, other].map((each) => each.files.read('note'))),
      ['before', 'after', 'before']);
    assert.equal(await sleeps(other), 1);
    await source.pause({ keepMemory: false });
    await assert.rejects(source.fork(), /paused/);
  });

  test('metrics follow what it uses', async () => {
    const sandbox = await Sandbox.create();
    await background(sandbox, `head -c 20M /dev/urandom >~/blob; sync ~/blob
      exec python3 -c 'import time; held = b"x" * (80 << 20); time.sleep(600)'`);
    const samples = await until(async () => {
      const all = await sandbox.getMetrics();
      return all.at(-1)?.memUsed - all.at(-1)?.memCache > 80 << 20 && all.at(-1).diskUsed >= 20 << 20 && all;
    });
    assert.ok(samples.some((sample) => sample.cpuUsedPct > 0));
    assert.equal(samples[0].diskTotal, 10 * 2 ** 30);
    assert.deepEqual(await sandbox.getMetrics({ end: new Date(Date.now() - 3600e3) }), []);
  });
});
