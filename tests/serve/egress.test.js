// What a sandbox may reach: mock servers on the loopback of the test's own namespace.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const http = require('node:http');
const https = require('node:https');
const path = require('node:path');
const { describe, test } = require('node:test');
const { Sandbox, Template } = require('e2b');
const { Server, sharedServer, ownServer, run, certificate } = require('./harness');

const [OPEN, GRANTABLE, SECURE, OWN] = [18001, 18002, 18443, 18003];
const pair = certificate('mock', 'DNS:host.internal');
const seen = [];
const echo = (request, answer) => {
  seen.push(request.headers);
  answer.end(JSON.stringify(request.headers));
};
for (const port of [OPEN, GRANTABLE]) http.createServer(echo).listen(port, '127.0.0.1').unref();
https.createServer({ cert: fs.readFileSync(pair.cert), key: fs.readFileSync(pair.key) }, echo)
  .listen(SECURE, '127.0.0.1').unref();

const rule = (port) => `host.internal:${port}`;
const server = sharedServer({
  settings: ['--allow', rule(OPEN), ...[GRANTABLE, SECURE, OWN].flatMap((port) => ['--grantable', rule(port)])],
  options: ['--listen', `127.0.0.1:${OWN}`],
  env: { SSL_CERT_FILE: pair.cert },
});

// Which of these URLs a guest gets any answer from.
const reached = async (sandbox, ...urls) =>
  (await run(sandbox, urls.map((url) => `curl -s -o /dev/null -m 20 ${url} && echo yes || echo no`).join(';'))).split('\n');
const both = (sandbox) => reached(sandbox, rule(OPEN), rule(GRANTABLE));

describe('egress', { concurrency: 4 }, () => {
  test('it is closed unless the operator opens it', async (t) => {
    const closed = await ownServer(t);
    assert.deepEqual(await both(await Sandbox.create({ ...closed.sdk, allowInternetAccess: true })), ['no', 'no']);
    await assert.rejects(Sandbox.create({ ...closed.sdk, network: { allowOut: ['0.0.0.0/0'] } }),
      /403: allowOut: this server does not permit public; its operator could, with --grantable public/);
    assert.equal((await closed.call('GET', '/sandboxes')).body.length, 1);
  });

  test('a client changes the rules within what is grantable, and they outlast pauses', async () => {
    const sandbox = await Sandbox.create();
    assert.deepEqual(await both(sandbox), ['yes', 'no']);
    await sandbox.updateNetwork({ allowOut: [rule(GRANTABLE)], denyOut: ['0.0.0.0/0'] });
    assert.deepEqual(await both(sandbox), ['no', 'yes']);
    await assert.rejects(sandbox.updateNetwork({ allowOut: ['example.org'] }), /--grantable example.org/);
    for (const keepMemory of [true, false]) {
      await sandbox.pause({ keepMemory });
      assert.deepEqual(await both(await sandbox.connect()), ['no', 'yes']);
    }
    assert.deepEqual(await both((await sandbox.fork())[0]), ['no', 'yes']);
    await sandbox.pause({ keepMemory: false });
    await sandbox.updateNetwork({ allowInternetAccess: false });
    assert.deepEqual(await both(await sandbox.connect()), ['no', 'no']);
    await sandbox.updateNetwork({});
    assert.deepEqual(await both(sandbox), ['yes', 'no']);
  });

  test('the broker sets headers, and the guest never sees a credential', async () => {
    const network = (headers) =>
      ({ allowOut: [rule(SECURE)], rules: headers && { [rule(SECURE)]: [{ transform: { headers } }] } });
    const ask = async (sandbox, mark) => {
      const echoed = JSON.parse(await run(sandbox, `curl -sS -H 'authorization: own' -A ${mark} https://${rule(SECURE)}`));
      return [seen.find((headers) => headers['user-agent'] === mark).authorization, echoed.authorization, echoed.version];
    };
    const sandbox = await Sandbox.create({ network: network({ Authorization: 'Bearer first-token', Version: '2030-01-01' }) });
    assert.deepEqual(await ask(sandbox, 'a'), ['Bearer first-token', 'Bearer ***********', '2030-01-01']);
    assert.doesNotMatch(await run(sandbox, 'env'), /first-token|headers/);
    await sandbox.updateNetwork(network({ Authorization: 'second-token' }));
    assert.deepEqual(await ask(sandbox, 'b'), ['second-token', '************', undefined]);
    await sandbox.pause();
    assert.deepEqual(await ask(await sandbox.connect(), 'c'), ['second-token', '************', undefined]);
    await sandbox.updateNetwork(network());
    assert.deepEqual(await ask(sandbox, 'd'), ['own', 'own', undefined]);

    const late = await Sandbox.create();
    await late.updateNetwork(network({ Authorization: 'third-token' }));
    assert.equal((await ask(late, 'e'))[0], 'third-token');
    await assert.rejects(late.updateNetwork(network({ Host: 'other' })), /400: .*cannot be set/);
    await assert.rejects(late.updateNetwork(network({ A: 'b\r\nC: d' })), /400: .*control character/);

    // An update that fails halfway leaves no other host's credential where this host's is read from.
    const rules = { 'other.test': [{ transform: { headers: { Authorization: 'other-token' } } }] };
    for (let i = 0; i < 40; i++) rules[`host${i}.test`] = [{ transform: { headers: { A: 'b' } } }];
    await assert.rejects(late.updateNetwork({ rules }), /400: rules: more than/);
    const setup = fs.readFileSync(`${server.folder}/sandboxes/${late.sandboxId}/setup.json`, 'utf8');
    const [, file] = JSON.parse(JSON.parse(setup).settings).secret[0].match(/=(.*)@/);
    assert.equal(fs.readFileSync(file, 'utf8'), 'Authorization: third-token\n');
    await late.updateNetwork({});
    assert.deepEqual(fs.readdirSync(path.dirname(file)).sort(), ['headers.none', 'record.json']);
  });

  test('a guest cannot reach the server, whatever is grantable', async () => {
    const sandbox = await Sandbox.create();
    assert.deepEqual(await reached(sandbox, `${server.url}/health`, `${rule(OWN)}/health`), ['no', 'no']);
    await assert.rejects(sandbox.updateNetwork({ allowOut: [rule(OWN)] }), /403: .*would let the sandbox reach this server/);
    const steps = `curl -s -m 20 ${rule(GRANTABLE)} && ! curl -s -m 20 ${rule(OWN)}/health`;
    await Template.build(Template().fromTemplate('base').runCmd(steps), 'unreached');
    const careless = new Server({ settings: ['--allow', rule(18004)], options: ['--listen', '0.0.0.0:18004'] });
    await assert.rejects(careless.start(), /would let guests reach this server/);
    await careless.remove();
  });

  test('a denial that would not hold is refused', async (t) => {
    const [asking, proxied] = await Promise.all([['--ask', '/bin/true'], ['--proxy', `http://127.0.0.1:${OPEN}`]]
      .map((settings) => ownServer(t, { settings })));
    await assert.rejects(Sandbox.create({ ...asking.sdk, allowInternetAccess: false }), /501: .*--ask/);
    const sandbox = await Sandbox.create({ ...proxied.sdk, allowInternetAccess: false });
    await assert.rejects(sandbox.updateNetwork({ denyOut: ['192.0.2.0/24'] }), /501: .*--proxy/);
  });

  test('a client\'s denials come and go, and the operator\'s stay', async (t) => {
    const open = await ownServer(t, { settings: ['--allow', 'public', '--deny', 'never.example.org'] });
    const create = async (network) => (await open.call('POST', '/sandboxes', { templateID: 'base', network })).status;
    assert.equal(await create({ denyOut: ['192.0.2.0/24'], allowOut: ['192.0.2.7'] }), 501);
    assert.equal(await create({ allowOut: ['example.org'] }), 400);

    const sandbox = await Sandbox.create({ ...open.sdk, network: { denyOut: ['192.0.2.0/24', '10.0.0.0/8'] } });
    const denials = () => {
      const setup = fs.readFileSync(`${open.folder}/sandboxes/${sandbox.sandboxId}/setup.json`, 'utf8');
      return JSON.parse(JSON.parse(setup).settings).deny.sort();
    };
    assert.deepEqual(denials(), ['192.0.2.0/24', 'never.example.org']);
    await sandbox.updateNetwork({ denyOut: ['198.51.100.1'] });
    assert.deepEqual(denials(), ['198.51.100.1', 'never.example.org']);
    await sandbox.pause({ keepMemory: false });
    await sandbox.connect();
    assert.deepEqual(denials(), ['198.51.100.1', 'never.example.org']);
    await sandbox.updateNetwork({});
    assert.deepEqual(denials(), ['never.example.org']);
  });
});
