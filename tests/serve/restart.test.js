// The server holds nothing that matters: its death, and the host's.
const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const { describe, test } = require('node:test');
const { Sandbox } = require('e2b');
const { Server, ownServer, until, sleep, run, background } = require('./harness');

const pidsOf = async (sandbox) => (await sandbox.commands.list()).map((one) => one.pid);
const listed = async (server) => (await server.call('GET', '/v2/sandboxes')).body;

// Kills every process of the sandboxes, and loses what is in /run.
async function reboot(server) {
  await server.stop('SIGKILL');
  for (const id of fs.readdirSync(server.roots[1])) {
    await server.picket('kill', '--all', id, 'KILL');
    await until(async () => JSON.parse(await server.picket('state', id)).status === 'stopped');
  }
  await until(() => !fs.readdirSync('/proc').some((pid) => /^\d+$/.test(pid) && isWardenOf(server, pid)));
  fs.rmSync(server.roots[1], { recursive: true });
  await server.start();
}

function isWardenOf(server, pid) {
  try {
    return fs.readdirSync(`/proc/${pid}/fd`).some((fd) => fs.readlinkSync(`/proc/${pid}/fd/${fd}`).includes(server.folder));
  } catch {
    return false;
  }
}

describe('restarts', { concurrency: 4 }, () => {
  test('sandboxes and their commands outlive a server that is killed under load', async (t) => {
    const server = await ownServer(t);
    const sandboxes = await Promise.all([0, 1, 2].map(() => Sandbox.create(server.sdk)));
    const commands = await Promise.all(sandboxes.map((one) => background(one)));
    await sandboxes[0].files.write('note', 'kept');
    let busy = true;
    let rounds = 0;
    const loop = async (work) => {
      while (busy) await work().then(() => rounds++, () => sleep(20));
    };
    const load = [
      loop(() => sandboxes[0].pause().then(() => sandboxes[0].connect())),
      loop(() => run(sandboxes[1], 'true')),
      loop(() => Sandbox.create(server.sdk).then((one) => one.kill())),
    ];
    for (let kills = 0; kills < 3; kills++) {
      const wanted = rounds + 10;
      await until(() => rounds >= wanted);
      await server.stop('SIGKILL');
      await server.start();
    }
    busy = false;
    await Promise.all(load);
    for (const [i, sandbox] of sandboxes.entries()) {
      await sandbox.connect();
      assert.ok((await pidsOf(sandbox)).includes(commands[i].pid));
    }
    assert.equal(await sandboxes[0].files.read('note'), 'kept');
    for (const { sandboxID } of await listed(server)) await Sandbox.kill(sandboxID, server.sdk);
    // One that a kill cut short is not listed, and may still be on its way out.
    await until(() => fs.readdirSync(`${server.folder}/serve/sandboxes`).length === 0);
    const known = (await server.picket('list', '-q')).split('\n').filter((id) => /^[0-9a-f]{32}$/.test(id));
    assert.deepEqual([known, fs.readdirSync(`${server.folder}/serve/sandboxes`)], [[], []]);
  });

  test('with no server, a sandbox still ends on time', async (t) => {
    const server = await ownServer(t);
    const sandbox = await Sandbox.create(server.sdk);
    await sandbox.setTimeout(2e3);
    await server.stop('SIGKILL');
    await until(async () => !/"running"/.test(await server.picket('state', sandbox.sandboxId)));
    await server.start();
    assert.deepEqual(await listed(server), []);
    assert.ok(!fs.existsSync(`${server.folder}/sandboxes/${sandbox.sandboxId}`));
  });

  test('paused sandboxes and snapshots outlive a reboot', async (t) => {
    const server = await ownServer(t);
    const [whole, files, automatic, lost] = await Promise.all([{}, {}, { lifecycle: { onTimeout: 'pause' } }, {}]
      .map((options) => Sandbox.create({ ...server.sdk, ...options })));
    for (const sandbox of [whole, files, automatic]) await sandbox.files.write('note', 'kept');
    const { pid } = await background(whole);
    const { snapshotId } = await whole.createSnapshot();
    await whole.pause();
    await files.pause({ keepMemory: false });
    await reboot(server);
    assert.deepEqual((await listed(server)).map((one) => one.state), ['paused', 'paused', 'paused']);
    await assert.rejects(lost.connect(), { name: 'SandboxNotFoundError' });
    for (const sandbox of [whole, files, automatic, await Sandbox.create(snapshotId, server.sdk)])
      assert.equal(await (await sandbox.connect()).files.read('note'), 'kept');
    assert.deepEqual(await pidsOf(whole), [pid]);
  });

  test('on a full disk, a pause fails in words and loses nothing', async (t) => {
    const server = new Server();
    execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=64M', 'tmpfs', server.folder]);
    t.after(() => server.remove(() => execFileSync('umount', ['--lazy', server.folder])));
    await server.start();
    const sandbox = await Sandbox.create({ ...server.sdk, lifecycle: { onTimeout: 'pause' } });
    await sandbox.files.write('note', 'kept');
    const { pid } = await background(sandbox,
      `exec python3 -c 'import time; held = b"x" * (80 << 20); open("ready", "w"); time.sleep(600)'`);
    await until(() => sandbox.files.exists('ready'));
    await assert.rejects(sandbox.pause(), /No space left/);
    await assert.rejects(sandbox.createSnapshot(), /No space left/);
    assert.deepEqual([await pidsOf(sandbox), fs.readdirSync(`${server.folder}/serve/snapshots`)], [[pid], []]);
    await sandbox.setTimeout(1e3);
    await until(async () => (await sandbox.getInfo()).state === 'paused');
    assert.match(server.log, /is paused with only its files/);
    assert.equal(await (await sandbox.connect()).files.read('note'), 'kept');
  });

  test('records of format 1 load, and a damaged one is left alone', async (t) => {
    const server = new Server();
    t.after(() => server.remove());
    fs.cpSync(`${__dirname}/../samples/serve-1`, `${server.folder}/serve`, { recursive: true });
    const id = '0123456789abcdef0123456789abcdef';
    const damaged = `${server.folder}/serve/sandboxes/${'f'.repeat(32)}`;
    fs.mkdirSync(`${server.folder}/serve/sandboxes/${id}/memory`);
    fs.writeFileSync(`${server.folder}/serve/sandboxes/${id}/memory/manifest`, 'not a snapshot');
    fs.mkdirSync(damaged);
    fs.writeFileSync(`${damaged}/record.json`, '{"format":2}');
    await server.start();
    const info = await Sandbox.getInfo(id, server.sdk);
    assert.deepEqual([info.state, info.templateId, info.metadata], ['paused', 'base', { job: 'sample' }]);
    assert.deepEqual(info.lifecycle, { onTimeout: 'pause', autoResume: true });
    assert.deepEqual([info.network.denyOut, info.network.allowPublicTraffic], [['0.0.0.0/0'], false]);
    assert.deepEqual(info.network.rules, { 'api.example.org': [{ transform: { headers: { 'X-Key': 'sample' } } }] });
    assert.deepEqual((await server.call('GET', '/snapshots')).body, [{ snapshotID: 'warm:default', names: ['warm:default'] }]);
    await assert.rejects(Sandbox.connect(id, server.sdk), /manifest/);
    assert.equal((await Sandbox.getInfo(id, server.sdk)).state, 'paused');
    assert.match(server.log, /is left out: .*later Picket/);
    assert.ok(fs.existsSync(`${damaged}/record.json`));
  });
});
