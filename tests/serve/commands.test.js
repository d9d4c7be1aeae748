const assert = require('node:assert/strict');
const { before, describe, test } = require('node:test');
const { gzipSync } = require('node:zlib');
const { AuthenticationError, InvalidArgumentError, NotFoundError, Sandbox, TimeoutError } = require('e2b');
const { frame, openStream, stream, unary } = require('./daemon');
const { ownServer, sharedServer, until } = require('./harness');

const START = '/process.Process/Start';
const shell = (command, more) => ({ process: { cmd: 'sh', args: ['-c', command] }, ...more });

sharedServer();

describe('commands', () => {
  let sandbox;
  const output = async (command, options) => (await sandbox.commands.run(command, options)).stdout;
  const lives = async (pid) => (await output(`kill -0 ${pid} 2>/dev/null && echo yes || true`)) !== '';

  before(async () => (sandbox = await Sandbox.create({ envs: { FIRST: 'sandbox', SECOND: 'sandbox' } })));

  test('give their two streams and their status', async () => {
    await assert.rejects(sandbox.commands.run('echo out; echo érr >&2; exit 3'), (error) => {
      assert.deepEqual(error.result, { exitCode: 3, error: 'exit status 3', stdout: 'out\n', stderr: 'érr\n' });
      return true;
    });
    await assert.rejects(sandbox.commands.run('kill -TERM $$'), { exitCode: -1, error: 'signal: terminated' });
  });

  test('run as the user, at home, and the later variable wins', async () => {
    const command = 'echo $(id -un) $USER $LOGNAME $HOME $PWD $FIRST $SECOND';
    assert.equal(await output(command, { envs: { SECOND: 'own' } }), 'user user user /home/user /home/user sandbox own\n');
    assert.equal(await output(command, { user: 'root', cwd: '~/../etc' }), 'root root root /root /etc sandbox sandbox\n');
    await assert.rejects(output('true', { user: 'nemo' }), AuthenticationError);
    await assert.rejects(output('true', { cwd: '/nowhere' }), InvalidArgumentError);
  });

  test('lose none of a flood, from its first byte', async () => {
    const lines = (await output('seq 600000')).split('\n');
    assert.equal(lines.length, 600001);
    assert.ok(lines.every((line, i) => line === (i < 600000 ? String(i + 1) : '')));
  });

  test('have /dev/null for input, unless they are given some', async () => {
    assert.equal(await output('readlink /proc/self/fd/0'), '/dev/null\n');
    const deaf = await sandbox.commands.run('sleep 100', { background: true });
    await assert.rejects(sandbox.commands.sendStdin(deaf.pid, 'x'), /stdin not enabled/);
    await deaf.kill();

    const counter = await sandbox.commands.run('wc -c', { background: true, stdin: true });
    await counter.sendStdin(new Uint8Array(1 << 20));
    await counter.sendStdin('');
    await counter.closeStdin();
    assert.equal((await counter.wait()).stdout, '1048576\n');
  });

  test('are listed, heard by several and killed', async () => {
    const options = { background: true, stdin: true, envs: { A: 'b' }, cwd: '/tmp' };
    const first = await sandbox.commands.run('cat', options);
    const listed = { pid: first.pid, cmd: '/bin/bash', args: ['-l', '-c', 'cat'], envs: { A: 'b' }, cwd: '/tmp' };
    assert.deepEqual(await sandbox.commands.list(), [listed]);
    await first.sendStdin('early ');
    await until(() => first.stdout);
    const second = await sandbox.commands.connect(first.pid);
    await first.sendStdin('late');
    await until(() => first.stdout === 'early late' && second.stdout === 'late');
    assert.equal(await first.kill(), true);
    assert.equal(await lives(first.pid), false);
    await assert.rejects(second.wait(), { exitCode: -1, error: 'signal: killed' });
    assert.equal(await first.kill(), false);
    assert.deepEqual(await sandbox.commands.list(), []);
    await assert.rejects((await sandbox.commands.connect(first.pid)).wait(), { exitCode: -1 });
    await assert.rejects(sandbox.commands.connect(1), NotFoundError);
  });

  test('end when their pipes close, and may leave a server behind', async () => {
    assert.equal(await output('(sleep .2; echo late) & echo early'), 'early\nlate\n');
    assert.equal(await lives(await output('sleep 100 >/dev/null 2>&1 & printf $!')), true);
  });

  test('die alone at their timeout, even with no client', async () => {
    const command = await sandbox.commands.run('sleep 100 & printf $!; wait', { background: true, timeoutMs: 3000 });
    const [messages] = await Promise.all([
      stream(sandbox, START, frame(shell('sleep 100')), { 'Connect-Timeout-Ms': '2500', 'Keepalive-Ping-Interval': '1' }),
      assert.rejects(output('sleep 100', { timeoutMs: 500 }), TimeoutError),
      until(() => command.stdout).then(() => command.disconnect()),
    ]);
    assert.deepEqual(messages.at(-2), { event: { keepalive: {} } });
    assert.equal(messages.at(-1).error.code, 'deadline_exceeded');
    await until(async () => !(await lives(command.pid)));
    assert.equal(await lives(command.stdout), true);
  });

  test('run on a terminal that can be resized and rejoined', async () => {
    let shown = '';
    const onData = (bytes) => (shown += Buffer.from(bytes));
    const type = (pid, keys) => sandbox.pty.sendInput(pid, Buffer.from(keys));
    const terminal = await sandbox.pty.create({ cols: 91, rows: 17, onData });
    await type(terminal.pid, 'stty size\n');
    await until(() => shown.includes('17 91'));
    await terminal.disconnect();
    await sandbox.pty.resize(terminal.pid, { cols: 120, rows: 40 });
    const again = await sandbox.pty.connect(terminal.pid, { onData });
    await type(terminal.pid, 'stty size; exit 7\n');
    await assert.rejects(again.wait(), { exitCode: 7 });
    assert.match(shown, /40 120/);
  });

  test('are found by a tag, and get SIGTERM', async () => {
    const ended = stream(sandbox, START, frame(shell('exec sleep 100', { tag: 'nap' })));
    const signal = { process: { tag: 'nap' }, signal: 'SIGNAL_SIGTERM' };
    await until(async () => (await unary(sandbox, '/process.Process/SendSignal', signal)).status === 200);
    assert.equal((await ended).at(-2).event.end.status, 'signal: terminated');
  });

  test('whose client does not read hold up no other, and go on once it has gone', async () => {
    const stuck = await openStream(sandbox, START, frame(shell('head -c 40M /dev/zero; touch /tmp/drained')));
    assert.equal(await output('test -e /tmp/drained || echo waiting'), 'waiting\n');
    await stuck.body.cancel();
    await until(() => sandbox.files.exists('/tmp/drained'));
  });

  test('that are malformed get an error in the form of the protocol', async () => {
    const good = frame(shell('true'));
    const bad = {
      'one whole frame': ['', good.subarray(0, -1), Buffer.concat([good, good]), Buffer.from([0, 255, 255, 255, 255])],
      flags: [frame(shell('true'), 1), frame(shell('true'), 2)],
      'the request': [frame('{"process":'), frame('[]'), frame('['.repeat(5000)), frame({}), frame({ process: {} })],
      NUL: [frame(shell('a\0b'))],
      'no name for a variable': [frame({ process: { cmd: 'true', envs: { 'A=B': 'c' } } })],
      'whole number': [frame(shell('true', { pty: { size: { cols: 70000 } } }))],
      'larger than': [frame(shell('#'.repeat(2 << 20))), frame(' '.repeat(5 << 20))],
      'not found': [frame({ process: { cmd: 'nothing' } })],
    };
    for (const [words, bodies] of Object.entries(bad)) {
      for (const body of bodies) {
        const [{ error }] = await stream(sandbox, START, body);
        assert.equal(error.code, 'invalid_argument');
        assert.match(error.message, new RegExp(words));
      }
    }
    const zipped = (text) => stream(sandbox, START, frame(gzipSync(text), 1), { 'Connect-Content-Encoding': 'gzip' });
    assert.deepEqual((await zipped(JSON.stringify(shell('true')))).at(-1), {});
    assert.match((await zipped(' '.repeat(5 << 20)))[0].error.message, /larger than/);

    const input = await unary(sandbox, '/process.Process/SendInput', { process: { pid: 1 }, input: { stdin: '*' } });
    assert.deepEqual([input.status, input.code], [400, 'invalid_argument']);
    assert.equal((await unary(sandbox, '/process.Process/StreamInput', {})).code, 'unimplemented');
    assert.equal((await unary(sandbox, '/process.Process/List', {}, { 'Content-Type': 'application/proto' })).status, 415);
    assert.equal((await unary(sandbox, '/process.Process/List', {}, { 'X-Access-Token': 'other' })).status, 401);
  });

  test('tell their client when the sandbox is killed', async () => {
    const command = await sandbox.commands.run('sleep 100', { background: true });
    await Promise.all([assert.rejects(command.wait(), /sandbox was killed/), sandbox.kill()]);
  });
});

test('a command outlasts the server and a pause', async (t) => {
  const server = await ownServer(t);
  const sandbox = await Sandbox.create(server.sdk);
  const options = { background: true, stdin: true, timeoutMs: 0 };
  const command = await sandbox.commands.run('read a; read b; echo $a $b', options);
  await command.sendStdin('before\n');
  await server.stop('SIGKILL');
  await server.start();
  await until(() => sandbox.isRunning().catch(() => false));
  const bootId = () => sandbox.files.read('/proc/sys/kernel/random/boot_id');
  const booted = await bootId();
  await sandbox.pause();
  await sandbox.connect();
  assert.equal(await bootId(), booted);
  const [listed] = await sandbox.commands.list();
  assert.deepEqual([listed.pid, listed.args[2]], [command.pid, 'read a; read b; echo $a $b']);
  const again = await sandbox.commands.connect(command.pid);
  await sandbox.commands.sendStdin(command.pid, 'after\n');
  assert.equal((await again.wait()).stdout, 'before after\n');

  // A timeout goes on after a pause too.
  const begun = performance.now();
  const doomed = await sandbox.commands.run('sleep 1000', { background: true, timeoutMs: 2000 });
  await sandbox.pause();
  assert.ok(performance.now() - begun >= 200, 'a new command has a head start on a pause');
  await sandbox.connect();
  await assert.rejects((await sandbox.commands.connect(doomed.pid)).wait(), { error: 'signal: killed' });
});
