// runCode, through the interpreter's SDK.
const assert = require('node:assert/strict');
const { describe, test } = require('node:test');
const { Sandbox, NotFoundError, TimeoutError } = require('@e2b/code-interpreter');
const { sharedServer, ownServer, until } = require('./harness');

const server = sharedServer();
const JS = { language: 'javascript' };

async function textOf(sandbox, code, options) {
  const { text, error } = await sandbox.runCode(code, options);
  assert.equal(error, undefined);
  return text;
}

// Starts a cell that prints once, and then leaves as a client does at its timeout.
async function abandon(sandbox, code, options) {
  const leave = new AbortController();
  const answer = await fetch(`${process.env.E2B_SANDBOX_URL}/execute`, {
    method: 'POST',
    headers: {
      'E2b-Sandbox-Id': sandbox.sandboxId,
      'E2b-Sandbox-Port': 49999,
      'X-Access-Token': sandbox.envdAccessToken,
    },
    body: JSON.stringify({ code, ...options }),
    signal: leave.signal,
  });
  for await (const piece of answer.body) if (Buffer.from(piece).includes('"stdout"')) break;
  leave.abort();
}

describe('runCode', { concurrency: 2 }, () => {
  test('Python keeps its state, and gives output, results and errors', async () => {
    const sandbox = await Sandbox.create({ envs: { WHERE: 'sandbox' } });
    await sandbox.files.write('json.py', 'raise ImportError("not the real one")');
    await sandbox.files.write('helper.py', 'answer = 42');
    const first = await sandbox.runCode(
      '\n  import os, sys, helper\n  x = helper.answer\n  print("é 😀")\n  print("bad", end="", file=sys.stderr)\n  x + 1',
    );
    assert.deepEqual(
      [first.text, first.logs, first.executionCount],
      ['43', { stdout: ['é 😀\n'], stderr: ['bad'] }, 1],
    );
    assert.equal(
      await textOf(sandbox, 'os.getcwd() + os.getenv("WHERE")', { envs: { WHERE: '/cell' } }),
      '/home/user/cell',
    );
    assert.equal(await textOf(sandbox, 'os.getenv("WHERE")'), 'sandbox');
    assert.equal(await textOf(sandbox, 'x;'), undefined);
    assert.equal(await textOf(sandbox, 'import asyncio\nawait asyncio.sleep(0, x)'), '42');
    assert.equal(
      await textOf(sandbox, 'import pickle\nclass A: pass\ntype(pickle.loads(pickle.dumps(A()))) is A'),
      'True',
    );
    assert.equal(await textOf(sandbox, `len("${'y'.repeat(1e6)}")`), '1000000');
    assert.equal(await textOf(sandbox, 'pid = os.fork()\nif pid: os.waitpid(pid, 0)\nbool(pid) or None'), 'True');

    const shell = await sandbox.runCode('s = """\n!kept"""\nif x:\n  !echo {x}; cat\nos.system("echo child >&2")\ns');
    assert.deepEqual([shell.text, shell.logs], ['\\n!kept', { stdout: ['42\n'], stderr: ['child\n'] }]);
    const flood = await sandbox.runCode(
      'sys.stdout.write("é\\x1e" * 700000); sys.stdout.flush(); os.write(1, b"\\xff");',
    );
    assert.ok(flood.logs.stdout.join('') === `${'é\x1e'.repeat(700000)}\ufffd`);

    const { error } = await sandbox.runCode('def f():\n  return 1 / 0\nf()');
    assert.deepEqual([error.name, error.value], ['ZeroDivisionError', 'division by zero']);
    assert.match(error.traceback, /^Traceback.*\n {2}File "<cell \d+>", line 3[^]*return 1 \/ 0/);
    for (const [code, name] of [
      ['1 +', 'SyntaxError'],
      ['sys.exit(3)', 'SystemExit'],
      ['input()', 'EOFError'],
      ['"x" * (17 << 20)', 'ResultTooLarge'],
    ])
      assert.equal((await sandbox.runCode(code)).error.name, name);
    assert.deepEqual(await Promise.all([1, 2, 3].map(() => textOf(sandbox, 'x'))), ['42', '42', '42']);
    assert.deepEqual(await sandbox.commands.list(), []);
  });

  test('results come in rich forms', async () => {
    const sandbox = await Sandbox.create();
    const { results } = await sandbox.runCode(`
class Page:
    def _repr_html_(self): return "<b>hi</b>"
display(Page())
{"a": [1, float("nan")]}`);
    assert.deepEqual(
      results.map((result) => [result.html, result.json, result.isMainResult]),
      [
        ['<b>hi</b>', undefined, false],
        [undefined, { a: [1, null] }, true],
      ],
    );

    const plots = await sandbox.runCode(
      '%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\nplt.bar([1], [2]);',
      { timeoutMs: 300e3 },
    );
    assert.equal(plots.error, undefined);
    assert.deepEqual(
      plots.results.map((result) => Buffer.from(result.png, 'base64').toString('latin1', 1, 4)),
      ['PNG', 'PNG'],
    );
    assert.match(plots.results[0].text, /^<Figure size/);
    assert.deepEqual((await sandbox.runCode('pass')).results, []);
  });

  test('JavaScript keeps its state, awaits and imports', async () => {
    const sandbox = await Sandbox.create();
    const first = await sandbox.runCode('const x = 6; console.log("é"); console.error("bad"); x * 7', {
      language: 'js',
    });
    assert.deepEqual([first.text, first.logs], ['42', { stdout: ['é\n'], stderr: ['bad\n'] }]);
    assert.equal(await textOf(sandbox, 'const x = await Promise.resolve("é😀"); x', JS), 'é😀');
    assert.equal(
      await textOf(
        sandbox,
        'const s = `\nimport a from "b"`\nimport p, { sep as slash } from "path"; import * as os from "node:os"\n' +
        'p.join(process.cwd(), slash + typeof os.cpus, s.trim())',
        JS,
      ),
      '/home/user/function/import a from "b"',
    );
    assert.equal(await textOf(sandbox, '(await import("path")).sep + "import(a)"', JS), '/import(a)');
    assert.equal(await textOf(sandbox, 'process.env.ONCE', { ...JS, envs: { ONCE: 'set' } }), 'set');
    assert.equal(await textOf(sandbox, 'process.env.ONCE', JS), undefined);
    assert.deepEqual((await sandbox.runCode('({ a: [1n].length, b: require("os").EOL })', JS)).results[0].json, {
      a: 1,
      b: '\n',
    });
    const flood = await sandbox.runCode('for (let i = 0; i < 300; i++) console.log("x".repeat(999))', JS);
    assert.equal(flood.logs.stdout.join('').length, 300000);
    for (const [code, name, value] of [
      ['null.a', 'TypeError', /null/],
      ['1 +', 'SyntaxError', /./],
      ['await Promise.reject(new RangeError("no"))', 'RangeError', /^no$/],
      ['throw 7', 'Error', /^7$/],
    ]) {
      const { error } = await sandbox.runCode(code, JS);
      assert.equal(error.name, name);
      assert.match(error.value, value);
    }
    const late = await sandbox.runCode(
      'setTimeout(() => { throw new Error("late"); }); await new Promise((go) => setTimeout(go, 20)); x',
      JS,
    );
    assert.deepEqual([late.text, /late/.test(late.logs.stderr)], ['é😀', true]);
  });

  test('a cell whose client leaves is interrupted, and the state stays', async () => {
    const sandbox = await Sandbox.create();
    await sandbox.runCode('import os, subprocess, time\nx = 1\nserver = subprocess.Popen(["sleep", "600"])');
    await assert.rejects(sandbox.runCode('time.sleep(600)', { timeoutMs: 500 }), TimeoutError);
    await abandon(sandbox, 'try:\n  print(1)\n  while True: time.sleep(0)\nfinally:\n  open("stopped", "w")');
    await until(() => sandbox.files.exists('stopped'));
    await abandon(sandbox, 'os.system("echo 1; sleep 600")');
    assert.equal(await textOf(sandbox, 'x'), '1');

    await sandbox.runCode('let y = 2', JS);
    for (const code of [
      'for (;;);',
      'await new Promise((go) => setTimeout(go)); for (;;);',
      'await new Promise(() => {})',
    ]) {
      await abandon(sandbox, `console.log(1); ${code}`, JS);
      assert.equal(await textOf(sandbox, 'y', JS), '2');
    }
  });

  test('contexts are apart, and can be listed, restarted and removed', async () => {
    const sandbox = await Sandbox.create();
    const context = await sandbox.createCodeContext({ cwd: '/tmp' });
    await sandbox.runCode('import os; x = 1', { context });
    assert.equal(await textOf(sandbox, 'os.getcwd()', { context }), '/tmp');
    assert.equal((await sandbox.runCode('x')).error.value, "name 'x' is not defined");
    assert.deepEqual(await sandbox.listCodeContexts(), [
      { id: 'python', language: 'python', cwd: '/home/user' },
      { id: 'javascript', language: 'javascript', cwd: '/home/user' },
      context,
    ]);

    let restarted;
    const stuck = await sandbox.runCode('print(1)\nwhile True: pass', {
      context,
      onStdout: () => void (restarted = sandbox.restartCodeContext(context)),
    });
    assert.match(stuck.error.value, /restarted/);
    await restarted;
    assert.equal((await sandbox.runCode('x', { context })).error.name, 'NameError');
    assert.match(
      (await sandbox.runCode('import os; os._exit(9)', { context })).error.value,
      /status 9: its variables are lost/,
    );
    assert.equal(await textOf(sandbox, 'import os; os.getcwd()', { context }), '/tmp');
    await sandbox.removeCodeContext(context);
    await assert.rejects(sandbox.runCode('1', { context }), NotFoundError);

    await assert.rejects(sandbox.runCode('1', { language: 'r' }), /501/);
    await assert.rejects(sandbox.createCodeContext({ cwd: '/missing' }), /400/);
    await sandbox.commands.run('while rm "$(type -P node)"; do :; done', { user: 'root' });
    assert.match((await sandbox.runCode('1', JS)).error.value, /status 127: .*node: not found/);
  });

  test('code needs the sandbox’s own token, and a sound request', async () => {
    const [sandbox, other] = await Promise.all([
      Sandbox.create({ network: { allowPublicTraffic: false } }),
      Sandbox.create(),
    ]);
    const status = async (method, path, body, token) => {
      const headers = {
        'E2b-Sandbox-Id': sandbox.sandboxId,
        'E2b-Sandbox-Port': 49999,
        ...(token && { 'X-Access-Token': token }),
      };
      return (await fetch(server.url + path, { method, headers, body })).status;
    };
    for (const token of [undefined, other.envdAccessToken]) {
      assert.equal(await status('POST', '/execute', '{"code":"1"}', token), 401);
      assert.equal(await status('GET', '/contexts', undefined, token), 401);
    }
    assert.equal((await sandbox.listCodeContexts()).length, 2);
    for (const body of [
      '{',
      '{}',
      '{"code":1}',
      '{"code":"","env_vars":{"a=b":""}}',
      '{"code":"","language":"js","context_id":"python"}',
    ])
      assert.equal(await status('POST', '/execute', body, sandbox.envdAccessToken), 400, body);
    await assert.rejects(
      other.runCode('print(1)\nimport time; time.sleep(600)', { onStdout: () => other.kill() }),
      /killed/,
    );
  });

  test('state lasts through a pause and the server’s restart', async (t) => {
    const own = await ownServer(t);
    const sandbox = await Sandbox.create(own.sdk);
    await Promise.all([sandbox.runCode('x = 41'), sandbox.runCode('let x = 41', JS)]);
    await sandbox.pause();
    await sandbox.connect();
    await assert.rejects(sandbox.runCode('print(1)\nwhile True: pass', { onStdout: () => own.stop('SIGKILL') }));
    await own.start();
    assert.deepEqual([await textOf(sandbox, 'x + 1'), await textOf(sandbox, 'x + 1', JS)], ['42', '42']);
  });
});
