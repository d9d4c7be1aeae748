// What the tests of `picket serve` share. tests/e2e/serve.sh runs each *.test.js with node:test,
// in namespaces that have no route out, and with the SDKs on NODE_PATH.
const { execFileSync, spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const readline = require('node:readline');
const { after, before } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');

// One server, with state and data of its own below `folder`.
class Server {
  // `settings` go before the verb, and `options` after it. With `uid`, an ordinary user runs it.
  constructor({ settings = [], options = [], env = {}, uid } = {}) {
    this.folder = fs.mkdtempSync(uid ? '/var/tmp/test-' : '/var/lib/picket/test-');
    this.roots = ['--root', uid ? `${this.folder}/state` : `/run/${this.folder.split('/').pop()}`, '--data-root', this.folder];
    Object.assign(this, { settings, options, port: 0, log: '', program: 'picket' });
    this.as = { env: { ...process.env, ...env }, uid, gid: uid };
    if (!uid) return;
    // That user may not be able to enter the build folder.
    execFileSync('sh', ['-c', 'cp "$(command -v picket)" "$(command -v picket)"-* "$0"', this.folder]);
    fs.chownSync(this.folder, uid, uid);
    this.program = `${this.folder}/picket`;
  }

  // After stop(), it starts again on the same port.
  async start() {
    const listen = ['--listen', `127.0.0.1:${this.port}`];
    this.process = spawn(this.program, [...this.roots, ...this.settings, 'serve', ...listen, ...this.options], {
      stdio: ['ignore', 'pipe', 'pipe'],
      ...this.as,
    });
    this.process.stderr.on('data', (text) => (this.log += text));
    this.closed = once(this.process, 'close');
    this.variables = {};
    for await (const line of readline.createInterface(this.process.stdout)) {
      const [, name, value] = line.match(/^export (\w+)=(.*)/) ?? [];
      if (name) this.variables[name] = value;
      if (!line.includes('E2B_API_KEY')) continue;
      this.url = this.variables.E2B_API_URL;
      this.key = this.variables.E2B_API_KEY;
      this.port = Number(new URL(this.url).port);
      // Pass these to the SDK, for a server that is not the file's shared one.
      this.sdk = { apiUrl: this.url, sandboxUrl: this.url, apiKey: this.key };
      return this;
    }
    await this.closed;
    throw new Error(`the server did not start: ${this.log}`);
  }

  async stop(signal = 'SIGTERM') {
    this.process.kill(signal);
    await this.closed;
  }

  // Deletes its containers too. A sanitizer's finding, or a crash, fails the test.
  async remove(unmount) {
    const crashed = this.process.signalCode !== null && !this.process.killed;
    await this.stop();
    for (const id of (await this.picket('list', '-q')).split('\n').filter(Boolean))
      await this.picket('delete', '--force', id);
    unmount?.();
    fs.rmSync(this.folder, { recursive: true, force: true });
    if (crashed || /Sanitizer|runtime error/.test(this.log)) throw new Error(`the server crashed: ${this.log}`);
  }

  // Runs another verb on the same state, and gives what it prints.
  async picket(...words) {
    const child = spawn(this.program, [...this.roots, ...words], { stdio: ['ignore', 'pipe', 'inherit'], ...this.as });
    let output = '';
    child.stdout.on('data', (text) => (output += text));
    await once(child, 'close');
    return output;
  }

  // A request to the control plane, without the SDK. A body that is no string is sent as JSON.
  async call(method, path, body, headers = {}) {
    const answer = await fetch(this.url + path, {
      method,
      headers: { 'X-API-Key': this.key, ...headers },
      body: typeof body === 'object' ? JSON.stringify(body) : body,
    });
    const text = await answer.text();
    const isJson = answer.headers.get('Content-Type') === 'application/json';
    return { status: answer.status, headers: answer.headers, body: isJson ? JSON.parse(text) : text };
  }
}

// A server for all of a file's tests. The SDK finds it through the variables that it printed.
function sharedServer(options) {
  const server = new Server(options);
  before(async () => Object.assign(process.env, (await server.start()).variables));
  after(() => server.remove());
  return server;
}

// A server for the one test `t`.
async function ownServer(t, options) {
  const server = new Server(options);
  t.after(() => server.remove());
  return server.start();
}

// Waits until `condition` gives something true, and returns that.
async function until(condition, seconds = 60) {
  for (const end = performance.now() + seconds * 1000; ; await sleep(50)) {
    const result = await condition();
    if (result) return result;
    if (performance.now() > end) throw new Error(`gave up on: ${condition}`);
  }
}

// What a command prints.
async function run(sandbox, command) {
  return (await sandbox.commands.run(command)).stdout.trim();
}

// Starts a command and lets go of it, so that the SDK asks nothing when a pause ends its stream.
async function background(sandbox, command = 'sleep 600') {
  const handle = await sandbox.commands.run(command, { background: true, timeoutMs: 0 });
  await handle.disconnect();
  return handle;
}

// Makes a certificate that is its own CA, and gives the paths.
function certificate(name, ...subjects) {
  const paths = { cert: `${process.cwd()}/${name}.pem`, key: `${process.cwd()}/${name}.key` };
  execFileSync('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes',
    '-subj', `/CN=${name}`, '-addext', `subjectAltName=${subjects}`, '-keyout', paths.key, '-out', paths.cert,
  ], { stdio: 'pipe' });
  return paths;
}

module.exports = { Server, sharedServer, ownServer, until, sleep, run, background, certificate };
