// The operator's templates, and those that the SDK builds.
const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const { describe, test } = require('node:test');
const { Sandbox, Template, BuildError, waitForFile } = require('e2b');
const { Server, sharedServer, ownServer, run, until } = require('./harness');

const server = sharedServer({ options: ['--allow-image', 'localhost:1/team/*'] });
const begin = () => Template({ fileContextPath: 'context' });

async function build(template, name, options) {
  const log = [];
  const info = await Template.build(template, name, { onBuildLogs: (entry) => log.push(entry.message), ...options });
  return { ...info, log };
}

function write(path, text, mode) {
  fs.mkdirSync(path.replace(/\/[^/]*$/, ''), { recursive: true });
  fs.writeFileSync(path, text, { mode });
}

describe('templates', { concurrency: 2 }, () => {
  test('base has the user whom the SDK expects', async () => {
    const sandbox = await Sandbox.create();
    assert.equal(
      await run(sandbox, 'echo $(id -un) $(id -gn) $PWD $(stat -c %U .) $(sudo id -un)'),
      'user user /home/user user root',
    );
    assert.deepEqual(await Promise.all(['base', 'code-interpreter-v1', 'none'].map((name) => Template.exists(name))), [
      true,
      true,
      false,
    ]);
  });

  test('an image or a root is a template, and the first stands for base', async (t) => {
    write('root/etc/passwd', 'root:x:0:0::/root:/bin/sh\nfirst:x:1000:1000::/:/bin/sh');
    write('root/etc/group', 'user:x:77:\nbusy:x:1001:\n');
    write('kept/etc/passwd', 'user:x:5:6::/srv/own:/bin/sh\n');
    for (const root of ['root', 'kept'])
      execFileSync('sh', ['-c', `cp --parents -Lt ${root} /bin/sleep $(ldd /bin/sleep | grep -o '/[^ ]*')`]);
    execFileSync('python3', [`${__dirname}/../e2e/images/make.py`, 'oci', 'layout'], {
      input: `layer plain\ntree ${process.cwd()}/kept\n`,
    });
    const own = await ownServer(t, { options: ['--template', 'root=./root', '--template', 'image=oci:layout'] });

    const first = await Sandbox.create(own.sdk);
    assert.match(await first.files.read('/etc/passwd'), /\/bin\/sh\nuser:\*:1002:77::\/home\/user:\/bin\/bash\n$/);
    assert.equal((await first.files.write('a', 'text')).path, '/home/user/a');
    assert.equal(await first.files.exists('/usr/bin'), false);
    assert.ok(!fs.existsSync('root/home'));

    const second = await Sandbox.create('image', own.sdk);
    assert.equal(await second.files.read('/etc/passwd'), 'user:x:5:6::/srv/own:/bin/sh\n');
    assert.equal((await second.files.getInfo('.')).path, '/srv/own');
    await assert.rejects(
      Template.build(Template().fromImage('oci:layout'), 'mine', own.sdk),
      /not the name of an image in a registry/,
    );
  });

  test('a mistake in --template stops the server', async () => {
    for (const [given, cause] of [
      ['x', /NAME=IMAGE/],
      ['../x=/', /a name is/],
      ['x=/missing', /template x: .*No such file/],
    ]) {
      const bad = new Server({ options: ['--template', given] });
      await assert.rejects(bad.start(), cause);
      await bad.remove();
    }
  });

  test('a build takes its steps, and its program runs in each sandbox', async () => {
    write('context/app/main.sh', 'echo "$1 $STAGE" >>/tmp/started; exec sleep 600', 0o755);
    write('context/app/.hidden', '');
    write('context/tree/usr/bin/extra', '');
    write('context/a.txt', 'a');
    write('context/b.txt', 'b');
    const template = begin()
      .setEnvs({ STAGE: 'one "$(x)" `y`', MORE: '$STAGE/${USER}' })
      .setWorkdir('/srv/site')
      .copy('app', 'code')
      .copy('*.txt', 'texts/')
      .copy('a.txt', '/etc/named', { user: 'root', mode: 0o604 })
      .copy('tree/', '/')
      .runCmd('echo "built by $USER in $PWD"; sleep 601 &')
      .runCmd('touch /by-root', { user: 'root' })
      .setUser('second')
      .setStartCmd('code/main.sh $USER', waitForFile('/tmp/started'));
    const { log, templateId } = await build(template, 'site:v1', { memoryMB: 256 });
    assert.ok(log.includes('built by user in /srv/site'), log.join('\n'));

    const sandbox = await Sandbox.create(templateId);
    assert.equal(
      await run(sandbox, 'echo $USER $PWD $MORE; cat /tmp/started'),
      'second /srv/site one "$(x)" `y`/user\nsecond one "$(x)" `y`',
    );
    assert.equal(
      await run(
        sandbox,
        'stat -c "%n %U %a" code/.hidden code/main.sh texts/* /etc/named /usr/bin{,/extra} /by-root; ls -d /.picket* || :',
      ),
      'code/.hidden user 644\ncode/main.sh user 755\ntexts/a.txt user 644\ntexts/b.txt user 644\n' +
        '/etc/named root 604\n/usr/bin root 755\n/usr/bin/extra user 644\n/by-root root 644',
    );
    assert.equal(await run(sandbox, 'cat /proc/*/cmdline | grep -ao "60[0-9]"'), '600');

    await build(begin().fromTemplate('site:v1').runCmd('rm -f /tmp/started').setEnvs({ STAGE: 'two' }), 'child');
    await assert.rejects(sandbox.createSnapshot({ name: 'site:v1' }), /a template is called site:v1/);
    assert.equal(await Sandbox.deleteSnapshot('site:v1'), true);
    await assert.rejects(Sandbox.create('site:v1'), /not found/);
    assert.equal(await run(await Sandbox.create('child'), 'cat /tmp/started texts/b.txt'), 'second two\nb');
    assert.equal(await run(sandbox, 'cat texts/a.txt'), 'a');
  });

  test('a build that fails says why, and leaves the earlier template', async () => {
    await build(begin().runCmd('echo 1 >version'), 'again');
    const fails = (template, cause, name = 'again', options = {}) =>
      assert.rejects(
        build(template, name, options),
        (error) => error instanceof BuildError && assert.match(error.message, cause) === undefined,
      );
    await fails(
      begin().runCmd('echo 2 >version').runCmd('getent hosts pkg.example.org'),
      /\[2\/2\] RUN getent .*: exit status 2; .*--allow pkg\.example\.org/,
    );
    await fails(begin().setStartCmd('exit 4', 'false'), /the start command: exit status 4/);
    await fails(begin().setUser('a:b'), /a new user's name/);
    await fails(begin().fromImage('debian'), /--allow-image docker\.io\/library\/debian:latest/);
    await fails(begin().fromImage('localhost:1/team/../other'), /does not permit/);
    await fails(begin().fromImage('localhost:1/team/app'), /localhost:1\/team\/app(?![^]*--allow-image)/);
    await fails(begin().fromImage('debian', { username: 'a', password: 'b' }), /501/);
    await fails(begin(), /server's own/, 'base');
    await fails(begin(), /a template's name/, '../up');
    await fails(begin(), /server's --memory/, 'again', { memoryMB: 1 << 30 });
    assert.equal(await run(await Sandbox.create('again'), 'cat version'), '1');

    const slow = await Template.buildInBackground(begin().runCmd('echo begun; sleep 600'), 'again');
    await until(async () =>
      (await Template.getBuildStatus(slow)).logEntries.some((entry) => entry.message === 'begun'),
    );
    await build(begin().runCmd('echo 3 >version'), 'again');
    assert.match((await Template.getBuildStatus(slow)).reason.message, /later build/);
    assert.equal(await run(await Sandbox.create('again'), 'cat version'), '3');
  });

  test('uploads need their link, and steps must be sound', async () => {
    const hash = 'a'.repeat(64);
    const plan = async (steps) => {
      const { buildID } = (await server.call('POST', '/v3/templates', { name: 'raw' })).body;
      const { url } = (await server.call('GET', `/templates/raw/files/${hash}`)).body;
      const put = async (to) => (await fetch(to, { method: 'PUT', body: 'no archive' })).status;
      assert.deepEqual([await put(url.replace(/.$/, 'x')), await put(url)], [401, 200]);
      const { status } = await server.call('POST', `/v2/templates/raw/builds/${buildID}`, {
        fromTemplate: 'base',
        steps,
      });
      assert.equal(await put(url), 401);
      return { status, templateId: 'raw', buildId: buildID };
    };
    const copy = (args, filesHash = hash) => ({ type: 'COPY', args, filesHash });
    for (const step of [
      7,
      {},
      { type: 'ADD', args: ['a'] },
      { type: 'RUN', args: [] },
      { type: 'ENV', args: ['a'] },
      { type: 'ENV', args: ['a', null] },
      copy(['../a', '/']),
      copy(['a', '/'], '../../key'),
      copy(['a', '/', '', '-R']),
    ])
      assert.equal((await plan([step])).status, 400, JSON.stringify(step));
    const started = await plan([copy(['a', '/'])]);
    const { reason } = await until(async () => {
      const status = await Template.getBuildStatus(started);
      return status.status === 'error' && status;
    });
    assert.deepEqual([reason.step, /tar stream/.test(reason.message)], ['1', true]);
  });

  test('a template outlasts the server, a build does not, and format 1 loads', async (t) => {
    const own = await ownServer(t);
    const kept = await build(begin().makeDir('/srv', { user: 'root' }).runCmd('echo kept >~/file'), 'kept', own.sdk);
    const cut = await Template.buildInBackground(begin().runCmd('sleep 600'), 'cut', own.sdk);
    await until(async () => (await Template.getBuildStatus(cut, own.sdk)).logEntries.length);
    await own.stop('SIGKILL');
    const shelf = `${own.folder}/serve/templates`;
    fs.cpSync(`${__dirname}/../samples/serve-1/templates`, shelf, { recursive: true });
    execFileSync('cp', ['-a', `${shelf}/kept/${kept.buildId}`, `${shelf}/sample/00112233445566778899aabbccddeeff`]);
    await own.start();

    assert.equal(await own.picket('list', '-q'), '');
    assert.equal((await Template.getBuildStatus(kept, own.sdk)).status, 'ready');
    await assert.rejects(Template.getBuildStatus(cut, own.sdk), /restart of the server/);
    await build(begin().fromTemplate('sample'), 'heir', own.sdk);
    assert.equal(
      await run(await Sandbox.create('heir', own.sdk), 'kill -0 $(cat /tmp/started) && echo $PWD $STAGE $(cat ~/file)'),
      '/srv sample kept',
    );
  });
});
