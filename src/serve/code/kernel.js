// Runs the cells of a JavaScript context, in the guest, with only Node's own modules. dialogue.h says
// what it reads, and cell.h what it writes.
//
// V8's inspector evaluates a cell as a browser's console does: it may await, and declare a name again.
// The block keeps this file's own names from the cells.
{
  const fs = require('fs');
  const { Session } = require('inspector');
  const { inspect, types } = require('util');
  const { Worker } = require('worker_threads');

  const [OUTPUT, ERRORS] = [4, 5];
  const PART_SIZE = 4000;
  const EVENT_MAX = 15 << 20;
  const { stringify } = JSON;

  // Runs on a thread of its own, which can stop the main one in a loop. A request that comes while a
  // cell runs means that the cell's client has left.
  const listen = () => {
    const { parentPort, workerData } = require('worker_threads');
    const input = new (require('net').Socket)({ fd: 3, writable: false });
    const session = new (require('inspector').Session)();
    const PATIENCE_MS = { running: 300, idle: 10000 };
    let latest = { serial: 0 };
    let timer;
    let isStopping = false;

    const isTaken = () => Atomics.load(workerData.taken, 0) >= latest.serial;

    const stop = () => {
      if (isTaken()) return;
      isStopping = true;
      session.post('Runtime.terminateExecution', () => {
        isStopping = false;
        deliver();
      });
    };

    // A stop that has come too late hits whatever runs next, so that must be a message of no account.
    const deliver = () => {
      if (isTaken()) return;
      parentPort.postMessage(isStopping ? { serial: 0 } : latest);
      if (isStopping || 'code' in latest) return;
      timer = setTimeout(stop, Atomics.load(workerData.running, 0) ? PATIENCE_MS.running : PATIENCE_MS.idle);
    };

    session.connectToMainThread();
    require('readline')
      .createInterface({ input })
      .on('line', (line) => {
        try {
          latest = { ...JSON.parse(line), serial: latest.serial + 1 };
        } catch {
          return;
        }
        clearTimeout(timer);
        deliver();
      });
  };

  const frame = (fd, mark, kind, body = '') => {
    for (;;) {
      try {
        return fs.writeSync(fd, `\x1e${mark}${kind}${body}\n`);
      } catch (error) {
        if (error.code !== 'EAGAIN') throw error;
      }
    }
  };

  const announce = (mark, kind) => [OUTPUT, ERRORS].forEach((fd) => frame(fd, mark, kind));

  const send = (mark, event) => {
    const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
    const line = stringify(event).replace(/[^ -~]/g, escape);
    if (line.length > EVENT_MAX && event.json) return send(mark, { ...event, json: undefined });
    for (let at = 0; at < line.length; at += PART_SIZE)
      frame(OUTPUT, mark, at ? '+' : '<', line.slice(at, at + PART_SIZE));
    frame(OUTPUT, mark, '>');
  };

  const session = new Session();
  session.connect();

  // The answer to a call that does not wait comes before post() returns.
  const ask = (method, parameters) => {
    let answer;
    session.post(method, parameters, (error, result) => (answer = result));
    return answer;
  };

  const mailbox = {};
  globalThis.__mailbox__ = mailbox;
  const mailboxId = ask('Runtime.evaluate', { expression: '__mailbox__' }).result.objectId;
  delete globalThis.__mailbox__;

  // Gives the value that the inspector has a description of.
  const fetchValue = ({ objectId, value, unserializableValue }) => {
    ask('Runtime.callFunctionOn', {
      objectId: mailboxId,
      functionDeclaration: 'function (value) { this.value = value; }',
      arguments: [unserializableValue ? { unserializableValue } : objectId ? { objectId } : { value }],
    });
    return mailbox.value;
  };

  Object.defineProperty(globalThis, '__import__', { value: (name, options) => import(name, options) });

  // Turns the import statement at the start of `text` into an expression; or gives undefined.
  const rewriteImport = (text) => {
    const found = text.match(/^import\s*(?:([^'"]*?)\s*from\s*)?('[^']*'|"[^"]*")/);
    if (!found) return undefined;
    const [whole, names = '', source] = found;
    const module = `await __import__(${source})`;
    const declarations = [...names.matchAll(/\*\s*as\s+([\w$]+)|(\{[^}]*\})|([\w$]+)/g)].map(([, all, some, main]) => {
      const pattern = all ?? some?.replace(/\s+as\s+/g, ': ') ?? `{ default: ${main} }`;
      return `${pattern} = ${module}`;
    });
    return (names ? `const ${declarations.join(', ')}` : `void ${module}`) + text.slice(whole.length);
  };

  // Only a statement that V8 rejects is rewritten, so no string is ever changed.
  const withoutImport = (code, { lineNumber, columnNumber, exception }) => {
    if (!exception?.description?.startsWith('SyntaxError: Cannot use import statement')) return undefined;
    const at = code.split('\n', lineNumber).reduce((sum, line) => sum + line.length + 1, columnNumber);
    const rest = rewriteImport(code.slice(at));
    return rest && code.slice(0, at) + rest;
  };

  const AsyncFunction = (async () => {}).constructor;

  const compiles = (code) => {
    try {
      return Boolean(AsyncFunction(code));
    } catch {
      return false;
    }
  };

  // Node gives the inspector's scripts no import(). Where a stray character would be harmless, that
  // word is in a string or a comment, and stays.
  const withOwnImport = (code) =>
    code.replace(/(?<![\w$.])import(?=\s*\()/g, (word, at) =>
      compiles(code) && !compiles(`${code.slice(0, at)}@${code.slice(at)}`) ? '__import__' : word,
    );

  const evaluate = async (code, number) => {
    const expression = `${withOwnImport(code)}\n//# sourceURL=cell-${number}`;
    const { result, exceptionDetails } = await new Promise((resolve, reject) =>
      session.post('Runtime.evaluate', { expression, replMode: true, objectGroup: 'cell' }, (error, answer) =>
        error ? reject(error) : resolve(answer),
      ),
    );
    if (!exceptionDetails) return fetchValue(result);
    const rewritten = withoutImport(code, exceptionDetails);
    if (rewritten) return evaluate(rewritten, number);
    throw fetchValue(exceptionDetails.exception);
  };

  const describeResult = (value) => {
    const text = inspect(value, { maxStringLength: Infinity, breakLength: typeof value === 'string' ? Infinity : 80 });
    const event = { type: 'result', is_main_result: true, text: typeof value === 'string' ? text.slice(1, -1) : text };
    try {
      if (Array.isArray(value) || value?.constructor === Object) event.json = JSON.parse(stringify(value));
    } catch {
      // It has a cycle or a BigInt, so its text must do.
    }
    return event;
  };

  const describeError = (error) => {
    if (!types.isNativeError(error) && !(error instanceof Error))
      return { type: 'error', name: 'Error', value: typeof error === 'string' ? error : inspect(error), traceback: '' };
    const traceback = String(error.stack).replace(/\n +at Session\.post [^]*/, '');
    return { type: 'error', name: String(error.name), value: String(error.message), traceback };
  };

  const shared = () => new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  const [taken, running] = [shared(), shared()];
  let count = 0;
  let current;

  const leaveCell = () => {
    for (const [name, value] of current?.before ?? [])
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    current = mailbox.value = undefined;
    Atomics.store(running, 0, 0);
    ask('Runtime.releaseObjectGroup', { objectGroup: 'cell' });
  };

  const runCell = async ({ mark, code, env }) => {
    const cell = (current = { before: Object.keys(env).map((name) => [name, process.env[name]]) });
    Object.assign(process.env, env);
    Atomics.store(running, 0, 1);
    send(mark, { type: 'number_of_executions', execution_count: ++count });
    const event = await evaluate(code, count)
      .then((value) => value !== undefined && describeResult(value))
      .catch(describeError);
    if (cell !== current) return;
    if (event) send(mark, event);
    leaveCell();
    announce(mark, '$');
  };

  // Node makes its pipes non-blocking, and would then queue output behind the frame that ends a cell.
  for (const stream of [process.stdout, process.stderr]) stream._handle.setBlocking(true);
  process.on('SIGINT', () => {});
  process.on('uncaughtException', (error) => console.error('Uncaught', error));
  // A cell's own workers and forks must not run this file.
  process.execArgv.length = 0;

  new Worker(`(${listen})()`, { eval: true, execArgv: [], workerData: { taken, running } }).on('message', (request) => {
    if (request.serial <= Atomics.load(taken, 0)) return;
    leaveCell();
    if (!('code' in request)) announce(request.mark, '^');
    Atomics.store(taken, 0, request.serial);
    if ('code' in request) runCell(request);
  });
}
