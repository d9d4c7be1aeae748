// Keys, tokens, caps, and clients that send nonsense, send slowly or vanish.
const assert = require('node:assert/strict');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const { text } = require('node:stream/consumers');
const { describe, test } = require('node:test');
const { Sandbox } = require('e2b');
const { Server, sharedServer, ownServer, until, run, background } = require('./harness');

const server = sharedServer();
const create = (body, on = server) => on.call('POST', '/v2/sandboxes', { templateID: 'base', ...body });

async function refused(call, status, words) {
  const answer = await call;
  assert.deepEqual([answer.status, answer.body.code], [status, status], answer.body.message);
  assert.match(answer.body.message, words);
}

function send(on, bytes) {
  const socket = net.connect(on.port, '127.0.0.1').on('error', () => {});
  socket.write(bytes);
  return socket;
}

async function metric(on, name) {
  const { body } = await on.call('GET', '/metrics');
  return Number(body.split('\n').find((line) => line.startsWith(`picket_${name} `)).split(' ')[1]);
}

describe('guards', { concurrency: 4 }, () => {
  test('the key is always needed, and is kept from guests', async (t) => {
    assert.match(server.key, /^e2b_[0-9a-f]{40}$/);
    assert.equal(fs.statSync(`${server.folder}/serve/key`).mode & 0o777, 0o600);
    for (const path of ['/v2/sandboxes', '/metrics', '/volumes', '/snapshots?signature=x'])
      for (const key of ['', server.key.slice(0, -1), `${server.key}0`])
        await refused(server.call('GET', path, undefined, { 'X-API-Key': key }), 401, /X-API-Key/);
    assert.equal((await fetch(`${server.url}/metrics`, { headers: { Authorization: `Bearer ${server.key}` } })).status, 200);

    const file = '/var/cache/debconf/key'; // see serve.sh
    if (!fs.existsSync('/var/cache/debconf')) return t.skip('no folder in which guests would see a key file');
    fs.writeFileSync(file, 'e2b_0123abcd\n');
    fs.writeFileSync(`${file}.beside`, 'shown');
    const named = await ownServer(t, { options: ['--key-file', file] });
    assert.equal(named.key, undefined);
    const sandbox = await Sandbox.create({ ...named.sdk, apiKey: 'e2b_0123abcd' });
    const { stdout } = await sandbox.commands.run(`cat ${file} ${file}.beside; true`, { user: 'root' });
    assert.equal(stdout, 'shown');
  });

  test('one sandbox\'s token opens no other, nor the control plane', async () => {
    const [one, other] = (await Promise.all([create(), create()])).map((answer) => answer.body);
    const requests = [[49983, 'GET', '/files?path=/etc/passwd'], [49983, 'POST', '/files?path=/tmp/x'],
      [49983, 'POST', '/process.Process/List'], [49983, 'POST', '/filesystem.Filesystem/Stat'], [49999, 'POST', '/execute']];
    const status = async ([port, method, path], token) => (await fetch(server.url + path, {
      method,
      headers: { 'E2b-Sandbox-Id': one.sandboxID, 'E2b-Sandbox-Port': port, 'X-Access-Token': token },
    })).status;
    for (const request of requests)
      for (const token of ['', other.envdAccessToken, server.key]) assert.equal(await status(request, token), 401, request);
    assert.equal(await status(requests[0], one.envdAccessToken), 200);
    await refused(server.call('GET', '/sandboxes', undefined, { 'X-API-Key': one.envdAccessToken }), 401, /key/);
  });

  test('bad input is refused in the API\'s form', async () => {
    const post = (body) => server.call('POST', '/sandboxes', body);
    await refused(post('{"templateID":'), 400, /the body/);
    await refused(post('[]'), 400, /expected an object/);
    await refused(post('{}'), 400, /templateID/);
    await refused(post(`{"templateID":"base","x":${'['.repeat(1e5)}`), 400, /deep|nest/);
    await refused(post(' '.repeat(8 << 20)), 413, /larger than 1048576 bytes/);
    await refused(create({ timeout: -1 }), 400, /timeout/);
    await refused(create({ metadata: { a: 1 } }), 400, /metadata.a: expected a string/);
    await refused(create({ metadata: { a: 'x'.repeat(40000) } }), 400, /metadata: more than/);
    await refused(create({ metadata: { 'a\0b': 'c' } }), 400, /NUL/);
    assert.ok([201, 400].includes((await create({ metadata: { half: '\udc00' } })).status));
    assert.equal((await server.call('GET', '/v2/sandboxes')).status, 200);
    await refused(create({ envVars: { 'A=B': 'c' } }), 400, /no variable's name/);
    await refused(create({ network: { denyOut: ['example.org'] } }), 400, /expected an address/);
    for (const templateID of ['/', '../..', 'oci:/tmp', 'debian']) await refused(create({ templateID }), 404, /not found/);
    for (const query of ['limit=0', 'order=up', 'state=gone', 'startedAfter=now', 'nextToken=x', 'metadata=a', 'template=%00'])
      await refused(server.call('GET', `/v2/sandboxes?${query}`), 400, /./);
    await refused(server.call('GET', '/sandboxes/..%2F..%2Fkey'), 404, /not found/);
    await refused(server.call('POST', '/volumes', {}), 501, /does not serve POST \/volumes/);
    await refused(create({ volumeMounts: [{ name: 'a', path: '/a' }] }), 501, /volumes/);
    await refused(create({ network: { egressProxy: { address: 'proxy.test:1080' } } }), 501, /egressProxy/);

    const head = `POST /sandboxes HTTP/1.1\r\nHost: x\r\nX-API-Key: ${server.key}\r\n`;
    assert.match(await text(send(server, `${head}Content-Length: 99999999999\r\n\r\n`)), /^HTTP\/1.1 413.*"code":413/s);
  });

  test('caps answer 429, and Prometheus sees them', async (t) => {
    const small = await ownServer(t, { options: ['--max-sandboxes', '2', '--max-paused', '1', '--max-snapshots', '1'] });
    const answers = await Promise.all([0, 1, 2, 3].map(() => create({}, small)));
    assert.deepEqual(answers.map((answer) => answer.status).sort(), [201, 201, 429, 429]);
    await assert.rejects(Sandbox.create(small.sdk), { name: 'RateLimitError', message: /--max-sandboxes/ });
    const [one, other] = answers.filter((answer) => answer.status === 201).map((answer) => `/sandboxes/${answer.body.sandboxID}`);
    assert.equal((await small.call('POST', `${one}/fork`, {})).body[0].error.code, 429);
    assert.equal((await small.call('POST', `${one}/snapshots`, {})).status, 201);
    await refused(small.call('POST', `${one}/snapshots`, {}), 429, /--max-snapshots/);
    assert.equal((await small.call('POST', `${one}/pause`, { memory: false })).status, 204);
    await refused(small.call('POST', `${other}/pause`, {}), 429, /--max-paused/);
    assert.equal((await create({}, small)).status, 201);
    await refused(small.call('POST', `${one}/connect`, {}), 429, /--max-sandboxes/);
    assert.equal(await metric(small, 'sandboxes{state="running"}'), 2);
    assert.equal(await metric(small, 'sandboxes{state="paused"}'), 1);
    assert.equal(await metric(small, 'http_requests_total{code="4xx"}'), 6);
  });

  test('requests past the rate are told to come back', async (t) => {
    const slow = await ownServer(t, { options: ['--max-rate', '1'] });
    const answer = await until(async () => {
      const answers = await Promise.all([0, 1, 2].map(() => slow.call('GET', '/sandboxes')));
      return answers.find((one) => one.status === 429);
    });
    assert.equal(answer.headers.get('Retry-After'), '1');
    await until(async () => (await slow.call('GET', '/sandboxes')).status === 200);
  });

  test('slow and vanished clients hold up nobody', async (t) => {
    const narrow = await ownServer(t, { options: ['--max-connections', '40'] });
    const beginnings = ['', 'GET /sandb', 'POST /sandboxes HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{'];
    const sockets = [];
    for (let i = 0; i < 120; i++) await once(sockets[sockets.push(send(narrow, beginnings[i % 3])) - 1], 'connect');
    await until(() => narrow.call('GET', '/sandboxes').then((answer) => answer.status === 200, () => false));
    sockets.forEach((socket) => socket.destroy());
    const halfway = send(narrow, `POST /sandboxes HTTP/1.1\r\nX-API-Key: ${narrow.key}\r\nContent-Length: 99\r\n\r\n{`);
    assert.equal(await run(await Sandbox.create(narrow.sdk), 'echo served'), 'served');
    halfway.resetAndDestroy();
    await until(async () => (await metric(narrow, 'http_connections')) <= 4);
  });

  test('a sandbox is limited in memory, processes and disk', async (t) => {
    const tight = await ownServer(t, { settings: ['--memory', '200M', '--pids', '20', '--disk', '8M'] });
    const sandbox = await Sandbox.create(tight.sdk);
    const { memoryMB } = await sandbox.getInfo();
    assert.equal(memoryMB, 200);
    assert.match(await run(sandbox, 'head -c 9M /dev/zero 2>&1 >~/big; rm ~/big'), /No space left/);
    assert.match(await run(sandbox, 'grep MemTotal /proc/meminfo'), /204800 kB/);
    assert.match(await run(sandbox, `python3 -c 'import threading as t
[t.Thread(target=t.Event().wait, daemon=True).start() for _ in range(30)]' 2>&1; true`), /can't start new thread/);
  });

  test('it needs no root', async (t) => {
    const plain = await ownServer(t, { uid: 54321 });
    const sandbox = await Sandbox.create(plain.sdk);
    await sandbox.files.write('note', 'kept');
    await background(sandbox);
    assert.ok((await sandbox.getMetrics()).at(-1).memUsed > 0);
    assert.equal(await run(sandbox, 'cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max 2>/dev/null; true'), '1024');
    for (const keepMemory of [true, false]) {
      await sandbox.pause({ keepMemory });
      assert.equal(await run(await sandbox.connect(), 'cat note'), 'kept');
    }
    assert.equal(await run((await sandbox.fork())[0], 'cat note'), 'kept');
    assert.equal(await sandbox.kill(), true);
  });

  test('what a server cannot honour stops it from starting', async () => {
    const cases = [
      [{ settings: ['--publish', '8080:80'] }, /--publish is for one sandbox/],
      [{ settings: ['--overlay', 'memory'] }, /keeps files on disk/],
      [{ options: ['--listen', 'nowhere'] }, /--listen/],
      [{ options: ['--tls-cert', '/dev/null'] }, /go together/],
      [{ options: ['--key-file', '/dev/null'] }, /must hold one word/],
      [{ options: ['--data-root', server.folder] }, /another server is using/],
    ];
    for (const [options, words] of cases) {
      const bad = new Server(options);
      await assert.rejects(bad.start(), words);
      await bad.remove();
    }
  });
});
