const assert = require('node:assert/strict');
const { createHash, randomBytes } = require('node:crypto');
const fs = require('node:fs');
const { before, describe, test } = require('node:test');
const { gzipSync } = require('node:zlib');
const { FileNotFoundError, InvalidArgumentError, NotEnoughSpaceError, Sandbox } = require('e2b');
const { send, unary } = require('./daemon');
const { sharedServer, until } = require('./harness');

const MIB = 1 << 20;
const server = sharedServer({ settings: ['--deny-path', '/home/user/.env', '--disk', '40m'] });
const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');

describe('files', () => {
  let sandbox, files;
  const output = async (command) => (await sandbox.commands.run(command)).stdout;
  const filesystem = (method, message) => unary(sandbox, `/filesystem.Filesystem/${method}`, message);

  before(async () => ({ files } = sandbox = await Sandbox.create()));

  test('go up and down unchanged, in every form', async () => {
    for (const size of [0, 5, 256 << 10, 3 * MIB + 1]) {
      for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
        const bytes = randomBytes(size);
        const { path } = await files.write('forms/deep/file', new Blob([bytes]), options);
        assert.equal(path, '/home/user/forms/deep/file');
        assert.equal(digest(await files.read(path, { format: 'bytes' })), digest(bytes));
      }
    }
    const names = ['odd/a "b" c', 'odd/ü+%20&;=', 'odd/back\\slash', 'odd/two\nlines'];
    await files.write(names.map((path) => ({ path, data: path })));
    for (const name of names) assert.equal(await files.read(name), name);
    assert.match(await files.read('/proc/meminfo'), /^MemTotal/);
  });

  test('belong to the user, who has the rights of root, and keep their mode and links', async () => {
    await files.write('/etc/made/file', 'one');
    await files.write('own', 'two', { user: 'root' });
    await output('chmod 400 /etc/made/file; ln /etc/made/file /etc/made/twin');
    await files.write('/etc/made/file', 'x'.repeat(MIB));
    assert.equal(await output('stat -c "%U %a" /etc/made; stat -c "%U %a %s" /etc/made/twin'), `user 755\nuser 400 ${MIB}\n`);
    assert.equal((await files.getInfo('/root/own')).owner, 'root');
  });

  test('are described, listed, moved and removed', async () => {
    await files.write('tree/b/file', 'text', { metadata: { Key: 'value' } });
    await output(`cd tree; ln -s b/file a; ln -s nowhere c; touch $'d\\xff'; touch -d @1000000000.5 b/file`);
    assert.deepEqual(await files.getInfo('~/tree/b/../b/file'), {
      name: 'file',
      type: 'file',
      path: '/home/user/tree/b/file',
      size: 4,
      mode: 0o644,
      permissions: '-rw-r--r--',
      owner: 'user',
      group: 'user',
      modifiedTime: new Date(1000000000500),
      symlinkTarget: undefined,
      metadata: { key: 'value' },
    });
    const listed = (await files.list('tree', { depth: 2 })).map((entry) => [entry.name, entry.type, entry.symlinkTarget]);
    assert.deepEqual(listed, [
      ['a', 'file', '/home/user/tree/b/file'],
      ['b', 'dir', undefined],
      ['file', 'file', undefined],
      ['c', 'symlink', 'nowhere'],
      ['d\ufffd', 'file', undefined],
    ]);
    assert.deepEqual([await files.makeDir('tree/x/y'), await files.makeDir('tree/x/y')], [true, false]);
    await assert.rejects(files.makeDir('tree/a'), InvalidArgumentError);
    await assert.rejects(files.list('tree/a'), InvalidArgumentError);
    await assert.rejects(files.rename('tree/none', 'tree/some'), FileNotFoundError);
    assert.equal(await files.exists('tree/a/below'), false);

    assert.deepEqual((await files.rename('tree/b/file', '/dev/shm/far/file')).metadata, { key: 'value' });
    await files.rename('/dev/shm/far', 'near');
    assert.deepEqual([await files.read('near/file'), await files.exists('/dev/shm/far')], ['text', false]);
    await output('ln -s ../near tree/link; mkdir -p tree/{1..30}/x/y; touch tree/{31..999} tree/7/x/y/z');
    await files.remove('tree');
    await files.remove('tree');
    await assert.rejects(files.remove(''), InvalidArgumentError);
    assert.deepEqual([await files.exists('tree'), await files.exists('near/file')], [false, true]);
  });

  test('that are not regular are refused, and keep nobody waiting', async () => {
    await output('mkfifo fifo');
    for (const path of ['fifo', '/dev/zero', '/tmp']) {
      await assert.rejects(files.read(path), InvalidArgumentError);
      await assert.rejects(files.write(path, 'x'), InvalidArgumentError);
    }
    await assert.rejects(files.read('absent'), FileNotFoundError);
    assert.equal((await send(sandbox, '/files?path=fifo%00x')).status, 400);
  });

  test('come in ranges, and never as a page', async () => {
    await files.write('page.html', '0123456789');
    const get = async (Range) => {
      const answer = await send(sandbox, '/files?path=page.html', { headers: { Range } });
      return `${answer.status} ${answer.headers.get('Content-Range')} ${await answer.text()}`;
    };
    assert.equal(await get('bytes=2-4'), '206 bytes 2-4/10 234');
    assert.equal(await get('bytes=8-'), '206 bytes 8-9/10 89');
    assert.equal(await get('bytes=-3'), '206 bytes 7-9/10 789');
    assert.equal(await get('bytes=10-'), '416 bytes */10 ');
    assert.equal(await get('bytes=1-2,4-5'), '200 null 0123456789');
    assert.equal((await send(sandbox, '/files?path=page.html')).headers.get('Content-Type'), 'application/octet-stream');
  });

  test('stay as they were after a bad upload, or a full disk', async () => {
    const form = { 'Content-Type': 'multipart/form-data; boundary=B' };
    const zipped = { 'Content-Type': 'application/octet-stream', 'Content-Encoding': 'gzip' };
    const part = '--B\r\nContent-Disposition: form-data; name="file"\r\n\r\n';
    const long = 'x'.repeat(MIB);
    await files.write('kept', 'old');
    for (const [headers, body] of [
      [form, `${part}short`],
      [form, `${part}${long}\r\n--B`],
      [form, `${part}text\r\n--Bx\r\n\r\n`],
      [form, `--B\r\n${'X: y\r\n'.repeat(5000)}\r\n\r\n--B--`],
      [form, '--B\r\n\r\nno headers\r\n--B--'],
      [form, '--B--'],
      [form, long],
      [{ 'Content-Type': 'multipart/form-data' }, `${part}text\r\n--B--`],
      [{ 'Content-Type': 'text/plain' }, 'text'],
      [zipped, 'not gzip'],
      [zipped, gzipSync(long).subarray(0, -4)],
      [{ ...zipped, 'Content-Encoding': 'br' }, 'text'],
      [{ ...zipped, 'X-Metadata-Long': 'x'.repeat(5000) }, gzipSync('text')],
    ]) {
      for (const path of ['kept', 'never']) {
        const answer = await send(sandbox, `/files?path=${path}`, { method: 'POST', headers, body });
        assert.equal((await answer.json()).code, 400);
      }
    }
    await assert.rejects(files.write('kept', new Blob([Buffer.alloc(45 * MIB, 1)]), { gzip: true }), NotEnoughSpaceError);
    assert.deepEqual([await files.read('kept'), await files.exists('never')], ['old', false]);
  });

  test('pass through the server without filling it', async () => {
    const kib = (key) => Number(fs.readFileSync(`/proc/${server.process.pid}/status`, 'utf8').match(`${key}:\\s*(\\d+)`)[1]);
    const bytes = Buffer.alloc(32 * MIB, 'text');
    const earlier = kib('VmHWM');
    await files.write('large', new Blob([bytes]));
    assert.equal(digest(await files.read('large', { format: 'bytes' })), digest(bytes));
    await files.remove('large');
    // A sanitizer, which reserves terabytes, holds on to what has been freed.
    if (kib('VmSize') < 1 << 30) assert.ok(kib('VmHWM') - earlier < 8 << 10);
  });

  test('are under --deny-path, and audited', async () => {
    await files.write('audited', 'text');
    await assert.rejects(files.write('.env', 'text'), /403.*Permission denied/);
    await assert.rejects(files.rename('audited', '.env'), /Permission denied/);
    const log = `${server.folder}/serve/audit/${sandbox.sandboxId}.jsonl`;
    await until(async () => (await server.picket('audit', 'show', '--verdict', 'deny', log)).includes('/home/user/.env'));
    assert.match(await server.picket('audit', 'show', log), /\/home\/user\/audited/);
  });

  test('open to a signed URL, for its own path, operation and time alone', async () => {
    const other = await Sandbox.create();
    await other.files.write('signed', 'the other');
    const body = new FormData();
    body.append('file', 'mine');
    assert.equal((await fetch(await sandbox.uploadUrl('signed'), { method: 'POST', body })).status, 200);
    const url = await sandbox.downloadUrl('signed', { useSignatureExpiration: 1000 });
    assert.equal(await (await fetch(url)).text(), 'mine');
    assert.equal(await (await fetch(await other.downloadUrl('signed'))).text(), 'the other');

    const expired = await fetch(await sandbox.downloadUrl('signed', { useSignatureExpiration: -10 }));
    assert.deepEqual(await expired.json(), { code: 401, message: 'signature is already expired' });
    for (const answer of [
      await fetch(url, { method: 'POST', body }),
      await fetch(url.replace('path=signed', 'path=kept')),
      await fetch(`${url}&username=root`),
      await fetch(url.replace('signature_expiration=', 'signature_expiration=1')),
      await send(other, url.slice(url.indexOf('/files')), { headers: { 'X-Access-Token': '' } }),
      await send(other, '/files?path=signed', { headers: { 'X-Access-Token': sandbox.envdAccessToken } }),
    ])
      assert.equal(answer.status, 401);
  });

  test('are watched in a tree that grows and moves', async () => {
    const seen = [];
    const sees = (...events) => until(() => events.every((event) => seen.includes(event)));
    let entry;
    await files.makeDir('watched/old');
    const onEvent = (event) => {
      seen.push(`${event.type} ${event.name}`);
      if (event.name === 'old/file' && event.type === 'write') entry = event.entry;
    };
    const watch = await files.watchDir('watched', onEvent, { recursive: true, includeEntry: true });
    await output('cd watched; echo x >old/file; mkdir -p a/b/c; echo x >a/b/c/file');
    await sees('create old/file', 'write old/file', 'create a', 'create a/b/c', 'write a/b/c/file');
    assert.equal(entry.path, '/home/user/watched/old/file');
    await output('mv watched/a watched/z; mv watched/old gone');
    await sees('rename a', 'create z', 'rename old');
    // Not even a signal to all of the user's processes ends it.
    await output('kill -KILL -1; rm gone/file; chmod 600 watched/z/b/c/file; rm watched/z/b/c/file');
    await sees('chmod z/b/c/file', 'remove z/b/c/file');
    assert.equal(seen.includes('remove old/file'), false);
    await watch.stop();
    await until(async () => !(await server.picket('ps', sandbox.sandboxId)).includes('picket-files'));
    await assert.rejects(files.watchDir('absent', onEvent), FileNotFoundError);
    await assert.rejects(files.watchDir('kept', onEvent), InvalidArgumentError);
  });

  test('are watched by polling, which says when it has lost events', async () => {
    await files.makeDir('polled');
    const { watcherId } = await filesystem('CreateWatcher', { path: 'polled', recursive: true });
    const poll = async () =>
      (await filesystem('GetWatcherEvents', { watcherId })).events.map((event) => `${event.type} ${event.name}`);
    await files.write('polled/new/file', 'text');
    assert.deepEqual(await poll(), ['EVENT_TYPE_CREATE new', 'EVENT_TYPE_CREATE new/file', 'EVENT_TYPE_WRITE new/file']);
    assert.deepEqual(await poll(), []);
    await files.write('polled/new/more', 'text');
    assert.deepEqual(await poll(), ['EVENT_TYPE_CREATE new/more', 'EVENT_TYPE_WRITE new/more', 'EVENT_TYPE_CHMOD new/more']);
    const stranger = await unary(await Sandbox.create(), '/filesystem.Filesystem/GetWatcherEvents', { watcherId });
    assert.equal(stranger.code, 'not_found');
    await output('cd polled; exec 3>a 4>b; for i in {1..9000}; do echo >&3; echo >&4; done');
    assert.match((await filesystem('GetWatcherEvents', { watcherId })).message, /some are lost/);
    assert.equal((await filesystem('RemoveWatcher', { watcherId })).code, 'not_found');

    const made = [];
    while (made.length <= 64) made.push(await filesystem('CreateWatcher', { path: 'polled' }));
    assert.equal(made.pop().code, 'resource_exhausted');
    for (const { watcherId } of made) assert.deepEqual(await filesystem('RemoveWatcher', { watcherId }), { status: 200 });
  });
});
