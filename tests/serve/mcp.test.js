// `picket mcp`, through the official SDK's clients, and by hand for what they would never send.
const assert = require('node:assert/strict');
const { execFileSync, spawn, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const readline = require('node:readline');
const { test } = require('node:test');
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');
const stateless = require('@modelcontextprotocol/client');
const statelessStdio = require('@modelcontextprotocol/client/stdio');
const { until } = require('./harness');

const INFO = { name: 'tests', version: '1' };
const META = {
  'io.modelcontextprotocol/protocolVersion': '2026-07-28',
  'io.modelcontextprotocol/clientCapabilities': {},
};

// State and data of the test's own, and a folder for its files.
function place() {
  const folder = fs.mkdtempSync('/var/lib/picket/test-');
  const roots = ['--root', `/run/${folder.split('/').pop()}`, '--data-root', `${folder}/data`];
  const picket = (...words) => execFileSync('picket', [...roots, ...words], { encoding: 'utf8' });
  return { folder, roots, picket, sandboxes: () => picket('list', '-q').trim() };
}

function toolsOf(client) {
  const call = async (name, args, ...rest) => {
    const { content, isError } = await client.callTool({ name, arguments: args }, ...rest);
    return { text: content[0].text, isError };
  };
  const expect = (isError) => async (name, args) => {
    const result = await call(name, args);
    assert.equal(result.isError, isError, result.text);
    return result.text;
  };
  return { client, call, ok: expect(false), fails: expect(true) };
}

async function connect(t, options = [], where = place()) {
  const client = new Client(INFO);
  t.after(() => client.close());
  await client.connect(new StdioClientTransport({ command: 'picket', args: [...where.roots, 'mcp', ...options] }));
  return { ...where, ...toolsOf(client) };
}

function byHand(t, options = [], where = place()) {
  const child = spawn('picket', [...where.roots, 'mcp', ...options], { stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = readline.createInterface(child.stdout)[Symbol.asyncIterator]();
  const closed = once(child, 'close');
  const send = (line) =>
    child.stdin.write(`${typeof line === 'string' ? line : JSON.stringify({ jsonrpc: '2.0', ...line })}\n`);
  const next = async () => JSON.parse((await lines.next()).value);
  t.after(() => child.kill());
  return { ...where, child, closed, send, next, ask: (line) => (send(line), next()) };
}

const use = (id, name, args) => ({ id, method: 'tools/call', params: { name, arguments: args, _meta: META } });

test('commands run, keep their files and daemons, and are bounded in time and output', async (t) => {
  const { client, ok, fails, call, sandboxes } = await connect(t, ['--workdir', '/tmp', '--env', 'WHO=me']);
  assert.deepEqual(
    (await client.listTools()).tools.map((tool) => tool.name),
    ['run', 'read_file', 'write_file', 'edit_file', 'list_files', 'diff', 'snapshot', 'rollback'],
  );
  assert.match(client.getInstructions(), /working folder is \/tmp\. It has no network/);
  assert.equal(await ok('run', { command: 'cat; echo $WHO $PWD' }), 'me /tmp\n[exit status 0]\n');
  assert.equal(
    await fails('run', { command: 'printf "a\\377"; echo b >&2; exit 3' }),
    'a\ufffd\n[stderr]\nb\n[exit status 3]\n',
  );

  const long = await ok('run', { command: 'seq 500000' });
  assert.ok(long.length < 34000);
  assert.match(long, /^1\n2\n[^]*\[output truncated: 3356127 bytes[^]*\n500000\n\[exit status 0\]\n$/);

  await ok('run', { command: 'sleep 901 & echo $! >daemon', timeout: 60 });
  assert.match(
    await fails('run', { command: 'setsid sleep 902 & yes', timeout: 0.3 }),
    /\[timed out: .* 0\.3 seconds\]\n$/,
  );

  const abort = new AbortController();
  const slow = call('run', { command: 'touch begun; sleep 903' }, undefined, { signal: abort.signal });
  await until(async () => (await ok('list_files', {})).includes('begun'));
  abort.abort();
  await assert.rejects(slow);
  await until(
    async () => (await ok('run', { command: 'cat /proc/*/cmdline | grep -ao "90[0-9]"' })) === '901\n[exit status 0]\n',
  );

  assert.match(sandboxes(), /^mcp-[0-9a-f]{8}$/);
  await client.close();
  await until(() => sandboxes() === '');
});

test('files are written, read in parts, edited and listed', async (t) => {
  const { ok, fails } = await connect(t, ['--workdir', '/var/tmp', '--disk', '3M']);
  await ok('write_file', { path: 'a/b/é.txt', content: 'one\ntwo 😀\ntwo\n' });
  await ok('run', {
    command: 'chmod 751 a/b/é.txt; ln a/b/é.txt hard; ln -s a soft; touch "new\nline"; seq 30000 >long; mkfifo pipe',
  });
  assert.equal(await ok('read_file', { path: '/var/tmp/soft/b/é.txt' }), 'one\ntwo 😀\ntwo\n');
  assert.match(await ok('read_file', { path: 'hard', offset: 2, limit: 1 }), /^two 😀\n\[truncated: .* offset 3\]\n$/u);
  assert.match(await ok('read_file', { path: 'hard', offset: 9 }), /ends before line 9/);
  assert.match(await ok('read_file', { path: 'long' }), /\n12773\n\[truncated: .* offset 12774\]\n$/);
  assert.equal(await ok('read_file', { path: 'long', offset: 30000 }), '30000\n');

  assert.match(await fails('edit_file', { path: 'hard', old_string: 'two', new_string: '2' }), /occurs 2 times/);
  assert.match(await fails('edit_file', { path: 'hard', old_string: 'six', new_string: '6' }), /not found/);
  await ok('edit_file', { path: 'hard', old_string: 'two', new_string: '2', replace_all: true });
  await ok('edit_file', { path: 'hard', old_string: 'one', new_string: 'the first' });
  assert.match(
    await fails('write_file', { path: 'hard', content: 'x'.repeat(4 << 20) }),
    /No space left[^]*raise --disk/,
  );
  assert.equal(
    await ok('run', { command: 'cat a/b/*; stat -c %a hard' }),
    'the first\n2 😀\n2\n751\n[exit status 0]\n',
  );
  assert.equal(await ok('list_files'), 'a/\nhard\t19\nlong\t168894\nnew\\nline\t0\npipe\nsoft\t-> a\n');

  for (const [path, cause] of [
    ['none', /none: No such file/],
    ['a', /a folder/],
    ['pipe', /not a regular/],
    ['/dev/zero', /not a regular/],
    ['/bin/sh', /binary/],
  ])
    assert.match(await fails('read_file', { path }), cause);
  await ok('run', { command: 'cd /dev/shm; seq 1500 | xargs touch' });
  assert.match(await ok('list_files', { path: '/dev/shm' }), /1000 of 1500 entries/);
});

test('a refusal says what was refused, and no tool gets round it', async (t) => {
  const where = place();
  const work = `${where.folder}/work`;
  fs.mkdirSync(`${work}/keys`, { recursive: true });
  fs.writeFileSync(`${work}/keys/.env`, 'TOP SECRET\n');
  fs.writeFileSync(`${work}/main.c`, 'old line\n');
  const log = `${where.folder}/log.jsonl`;
  const { client, ok, fails, picket } = await connect(
    t,
    [
      '--mount',
      `${work}:/work:overlay`,
      '--deny-path',
      '/work/keys/.env',
      '--deny-exec',
      '/usr/bin/id',
      '--audit',
      log,
      '--audit-level',
      'effects',
    ],
    where,
  );

  assert.match(
    await fails('run', { command: 'getent hosts pkg.example.org' }),
    /refused network access to "pkg\.example\.org".*--allow pkg\.example\.org/,
  );
  assert.match(await fails('run', { command: 'id' }), /refused running the program "\/usr\/bin\/id"/);
  for (const [name, more] of [
    ['read_file'],
    ['write_file', { content: '' }],
    ['edit_file', { old_string: 'T', new_string: '' }],
  ])
    assert.match(
      await fails(name, { path: '/work/keys/.env', ...more }),
      /Permission denied\n\[the sandbox refused access to the path "\/work\/keys\/\.env"/,
    );
  assert.match(
    await fails('run', { command: 'true', allow: 'public' }),
    /no such argument; run takes command, timeout/,
  );
  assert.match(await fails('read_file', { path: `${work}/main.c` }), /No such file/);
  for (const name of ['snapshot', 'rollback']) assert.match(await fails(name, { name: '../../x' }), /letters, digits/);

  assert.equal(await ok('diff', { path: '/work' }), '[no changes]\n');
  await ok('edit_file', { path: '/work/main.c', old_string: 'old', new_string: 'new' });
  await ok('run', { command: 'cd /work; mv keys moved; mkdir keys' });
  const diff = await ok('diff', { path: '/work' });
  assert.match(diff, /C \/work\/main\.c\n[^]*\n-old line\n\+new line\n/);
  assert.doesNotMatch(diff, /TOP SECRET/);
  assert.doesNotMatch(await ok('diff', { names_only: true }), /new line/);
  await ok('run', { command: 'seq 100000 >/work/long' });
  assert.match(await ok('diff'), /^[^]{60000,68000}\[the patch is truncated/);

  await client.close();
  await until(() => where.sandboxes() === '');
  assert.equal(fs.readFileSync(`${work}/main.c`, 'utf8'), 'old line\n');
  assert.match(picket('audit', 'show', log), /main\.c/);
});

test('a rollback brings files and processes back, but no time', async (t) => {
  const { ok, fails, picket } = await connect(t, ['--name', 'box', '--timeout', '1h']);
  const deadline = () => Date.parse(JSON.parse(picket('state', 'box')).deadline);
  const before = deadline();
  assert.match(await fails('rollback'), /no snapshot has been made/);
  await ok('run', { command: 'echo 1 >/state; sleep 900 & echo $! >/pid' });
  assert.match(await ok('snapshot'), /snapshot-1$/);
  await ok('run', { command: 'echo 2 >/state; kill $(cat /pid); sleep 2.5' });
  await ok('snapshot', { name: 'two' });
  assert.match(await fails('rollback', { name: 'three' }), /no snapshot three\nThe snapshots are: .*two/);
  await ok('rollback', { name: 'snapshot-1' });
  assert.match(await ok('run', { command: 'cat /state; kill -0 $(cat /pid)' }), /^1\n/);
  assert.ok(deadline() < before + 2400);

  picket('kill', 'box', 'TERM');
  await until(() => JSON.parse(picket('state', 'box')).status === 'stopped');
  assert.match(await fails('run', { command: 'true' }), /has ended .* a rollback/);
  await ok('rollback');
  assert.equal(await ok('read_file', { path: '/state' }), '2\n');

  picket('update', '--timeout', '1ms', 'box');
  await until(() => JSON.parse(picket('state', 'box')).status === 'stopped');
  assert.match(await fails('rollback'), /--timeout\) is over/);
});

test('the stateless revision is served to its own client', async (t) => {
  const client = new stateless.Client(INFO, { versionNegotiation: { mode: { pin: '2026-07-28' } } });
  const { roots, picket } = place();
  t.after(() => client.close());
  await client.connect(
    new statelessStdio.StdioClientTransport({
      command: 'picket',
      args: [...roots, 'mcp', '--name', 'kept', '--detach'],
    }),
  );
  assert.equal(client.getNegotiatedProtocolVersion(), '2026-07-28');
  assert.equal((await client.listTools()).tools.length, 8);
  await toolsOf(client).ok('write_file', { path: '/work', content: 'done' });
  await client.close();
  assert.equal(picket('exec', 'kept', 'cat', '/work'), 'done');
  picket('delete', '--force', 'kept');
});

test('bad messages get errors, and the server goes on', async (t) => {
  const { ask, send, next, child, closed, sandboxes } = byHand(t);
  const meta = (more) => ({ _meta: { ...META, ...more } });
  for (const [line, code] of [
    ['{"jsonrpc":', -32700],
    ['['.repeat(100000), -32700],
    ['[]', -32600],
    ['7', -32600],
    ['x'.repeat(33 << 20), -32600],
    [{ id: null, method: 'ping' }, -32600],
    [{ id: 1 }, -32600],
    [{ jsonrpc: '1.0', id: 1, method: 'ping' }, -32600],
    [{ id: 1, method: 'resources/list', params: meta() }, -32601],
    [{ id: 1, method: 'tools/list' }, -32602],
    [{ id: 1, method: 'tools/list', params: meta({ 'io.modelcontextprotocol/clientCapabilities': null }) }, -32602],
    [use(1, 'widen', {}), -32602],
    [use(1, 'run', []), -32602],
  ])
    assert.equal((await ask(line)).error.code, code, JSON.stringify(line).slice(0, 99));
  const { error } = await ask({
    id: 1,
    method: 'tools/list',
    params: meta({ 'io.modelcontextprotocol/protocolVersion': '1900-01-01' }),
  });
  assert.deepEqual(
    [error.code, error.data.requested, error.data.supported.slice(0, 2)],
    [-32022, '1900-01-01', ['2026-07-28', '2025-11-25']],
  );
  for (const [name, args, cause] of [
    ['run', {}, /"command" is missing/],
    ['run', { command: 7 }, /expected a string/],
    ['run', { command: 'id', timeout: -1 }, /above 0/],
    ['read_file', { path: 'a\0b' }, /NUL/],
    ['write_file', { path: 'a', content: 'x'.repeat(5 << 20) }, /longer than 4 MiB/],
  ]) {
    const { result } = await ask(use(1, name, args));
    assert.ok(result.isError);
    assert.match(result.content[0].text, cause);
  }
  assert.equal(sandboxes(), '');
  for (const [wanted, given] of [
    ['2025-06-18', '2025-06-18'],
    ['2026-07-28', '2025-11-25'],
    ['x', '2025-11-25'],
  ])
    assert.equal(
      (await ask({ id: 1, method: 'initialize', params: { protocolVersion: wanted } })).result.protocolVersion,
      given,
    );

  send(use('slow', 'run', { command: 'sleep 900' }));
  send(use(2, 'write_file', { path: '/a', content: 'in order' }));
  send(use(3, 'read_file', { path: '/a' }));
  send(use(4, 'snapshot'));
  assert.equal((await next()).id, 2);
  assert.equal((await next()).result.content[0].text, 'in order');
  assert.equal((await ask({ id: 5, method: 'ping' })).id, 5);
  const answer = await ask({ method: 'notifications/cancelled', params: { requestId: 'slow' } });
  assert.deepEqual([answer.id, answer.result.resultType], [4, 'complete']);
  child.stdin.end();
  assert.deepEqual(await closed, [0, null]);
  assert.equal(sandboxes(), '');
});

test('the sandbox ends however the server does, and its changes are handed in', async (t) => {
  for (const signal of ['SIGTERM', 'SIGKILL']) {
    const where = place();
    const { ask, send, child, sandboxes } = byHand(t, ['--changes', `${where.folder}/out.tar`], where);
    send(use(1, 'run', { command: 'sleep 900' }));
    await ask(use(2, 'write_file', { path: '/work', content: 'done' }));
    child.kill(signal);
    await until(() => sandboxes() === '');
    assert.equal(execFileSync('tar', ['-xOf', `${where.folder}/out.tar`, 'work'], { encoding: 'utf8' }), 'done');
  }
});

test('a sandbox that cannot start is an error, and harms no other', async (t) => {
  const { roots, picket, ...where } = await connect(t, ['--name', 'taken']);
  const missing = spawnSync('picket', [...roots, 'mcp', '--rootfs', '/missing'], { encoding: 'utf8' });
  assert.deepEqual([missing.status, missing.stdout], [125, '']);
  assert.match(missing.stderr, /--rootfs \/missing: No such file/);
  await assert.rejects(connect(t, ['--name', 'taken'], { roots }), /taken/);
  await where.ok('run', { command: 'true' });
  assert.equal(JSON.parse(picket('state', 'taken')).status, 'running');
});
