// Guest ports by Host, in the clear and over TLS.
const assert = require('node:assert/strict');
const crypto = require('node:crypto');
const { once } = require('node:events');
const fs = require('node:fs');
const { text } = require('node:stream/consumers');
const { describe, test } = require('node:test');
const { Sandbox } = require('e2b');
const { Agent, WebSocket } = require('undici');
const { sharedServer, ownServer, until, run, certificate, background } = require('./harness');

const shared = sharedServer();
const pair = certificate('server', 'DNS:*.box.test', 'IP:127.0.0.1');
const ca = fs.readFileSync(pair.cert);
// Every name leads to the test's own loopback.
const lookup = (name, options, found) => found(null, [{ address: '127.0.0.1', family: 4 }]);
const program = fs.readFileSync(`${__dirname}/guest-server.py`, 'utf8');

async function ask(url, { body, ...options } = {}) {
  const request = require(`node:${url.split(':')[0]}`).request(url, { ca, lookup, ...options });
  for (const piece of body ?? []) request.write(piece);
  request.end();
  return (await once(request, 'response'))[0];
}
const json = async (answer) => JSON.parse(await text(await answer));

async function webSandbox(options) {
  const sandbox = await Sandbox.create(options);
  await sandbox.files.write('server.py', program);
  await background(sandbox, 'python3 server.py');
  const url = `http://${sandbox.getHost(8000)}`;
  await until(async () => (await ask(url)).resume().statusCode === 418);
  return [sandbox, url];
}

async function talk(url) {
  const socket = new WebSocket(`${url.replace('http', 'ws')}/socket`, { dispatcher: new Agent({ connect: { ca, lookup } }) });
  assert.equal((await once(socket, 'message'))[0].data, 'hello');
  socket.send('shout');
  assert.equal((await once(socket, 'message'))[0].data, 'SHOUT');
  return socket;
}

describe('guest ports', { concurrency: 4 }, () => {
  test('requests and answers pass whole, and as they come', async () => {
    const [sandbox, url] = await webSandbox();
    const body = [crypto.randomBytes(3 << 20), Buffer.from('end')];
    const digest = crypto.createHash('sha1').update(Buffer.concat(body)).digest('hex');
    for (const headers of [{ 'X-API-Key': 'own' }, { 'X-API-Key': 'own', 'Content-Length': (3 << 20) + 3 }]) {
      const echo = await json(ask(`${url}/a%2Fb?c=%00+d`, { method: 'POST', headers, body }));
      assert.deepEqual([echo.path, echo.digest, echo.headers['X-API-Key']], ['/a%2Fb?c=%00+d', digest, 'own']);
    }
    const keyed = await json(ask(url, { headers: { 'X-API-Key': shared.key, Authorization: `Bearer ${shared.key}` } }));
    assert.deepEqual(Object.keys(keyed.headers).sort(), ['Connection', 'Host']);
    assert.ok((await ask(url, { method: 'HEAD' })).resume().headers['content-length'] > 0);
    const old = await ask(`${url}/old`);
    assert.deepEqual([old.headers['set-cookie'], await text(old)], [['a=1', 'b=2'], 'to the end']);
    await assert.rejects(async () => text(await ask(`${url}/short`)), { code: 'ECONNRESET' });
    assert.match((await json(ask(`${url}/noise`))).message, /does not speak HTTP/);
    assert.match((await json(ask(`http://${sandbox.getHost(8001)}`))).message, /port 8001 is not open/);

    const stream = await ask(`${url}/stream`);
    assert.equal(String((await once(stream, 'data'))[0]), 'first');
    stream.destroy();
    await until(() => sandbox.files.exists('/tmp/left'));

    const closed = once(await talk(url), 'close');
    assert.equal(await shared.picket('port', sandbox.sandboxId), '');
    await sandbox.kill();
    await closed;
    assert.deepEqual(await json(ask(url)), { code: 502, message: 'The sandbox was not found', sandboxId: sandbox.sandboxId });
  });

  test('a private one needs its own token, and only that wakes it', async () => {
    const network = { allowPublicTraffic: false, maskRequestHost: 'inner:${PORT}' };
    const options = { network, lifecycle: { onTimeout: 'pause', autoResume: true } };
    const [sandbox, other] = await Promise.all([Sandbox.create(options), Sandbox.create(options)]);
    const url = `http://${sandbox.getHost(8000)}`;
    const withToken = (token) => ask(url, { headers: { 'E2B-Traffic-Access-Token': token } });
    await sandbox.files.write('server.py', program);
    await background(sandbox, 'python3 server.py');
    await until(async () => (await withToken(sandbox.trafficAccessToken)).resume().statusCode === 418);
    await sandbox.pause();
    for (const token of ['', other.trafficAccessToken]) assert.equal((await withToken(token)).resume().statusCode, 403);
    for (const [port, path] of [[49983, '/health'], [49983, '/files?path=a&signature=v1_a'], [49999, '/contexts']])
      assert.equal((await ask(`http://${sandbox.getHost(port)}${path}`)).resume().statusCode, 502);
    assert.equal((await sandbox.getInfo()).state, 'paused');
    const { headers } = await json(withToken(sandbox.trafficAccessToken));
    assert.deepEqual([headers.Host, headers['E2B-Traffic-Access-Token']], ['inner:8000', undefined]);

    await sandbox.pause();
    const { search } = new URL(await sandbox.downloadUrl('server.py'));
    assert.equal(await text(await ask(`http://${sandbox.getHost(49983)}/files${search}`)), program);
    const update = await shared.call('PUT', `/sandboxes/${sandbox.sandboxId}/network`, { allowPublicTraffic: true });
    assert.equal(update.status, 501);
  });

  test('visitors cannot crowd out the holder of the token', async (t) => {
    const narrow = await ownServer(t, { options: ['--max-connections', '32'] });
    const [sandbox, url] = await webSandbox(narrow.sdk);
    const streams = [];
    while (streams.at(-1)?.statusCode !== 429) streams.push(await ask(`${url}/stream`));
    assert.equal(await run(sandbox, 'echo served'), 'served');
    for (const stream of streams) stream.destroy();
  });

  test('with a certificate, all of it is over TLS', async (t) => {
    const server = await ownServer(t, {
      options: ['--tls-cert', pair.cert, '--tls-key', pair.key, '--listen', '127.0.0.1:18444', '--domain', 'box.test:18444'],
    });
    const script = `require('e2b').Sandbox.create().then(async (sandbox) => {
      await sandbox.files.write('server.py', ${JSON.stringify(program)});
      await sandbox.commands.run('python3 server.py &>/dev/null &');
      console.log(sandbox.getHost(8000));
    })`;
    const { stdout } = await require('node:util').promisify(require('node:child_process').execFile)('node', ['-e', script],
      { env: { ...process.env, ...server.variables, NODE_EXTRA_CA_CERTS: pair.cert } });
    assert.match(server.url, /^https:/);
    const url = `https://${stdout.trim()}`;
    await until(async () => (await ask(url)).resume().statusCode === 418);
    (await talk(url)).close();
    await assert.rejects(fetch(server.url.replace('https', 'http')));
  });
});
