// A site for the tests of the broker: HTTP/1.1 and HTTP/2 with TLS on port 9443, HTTP/1.1 without on
// 9080, and HTTP/2 without on 9081. Usage: site.js FOLDER, as for mock.py.
'use strict';
const { spawn } = require('node:child_process');
const fs = require('node:fs');
const http = require('node:http');
const http2 = require('node:http2');

const folder = process.argv[2];
const note = (...words) => fs.appendFileSync(`${folder}/seen`, `${words.join(' ')}\n`);

function git(request, response, path, query) {
  const backend = spawn('git', ['http-backend'], {
    env: {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: `${folder}/www`,
      GIT_HTTP_EXPORT_ALL: '1',
      REMOTE_USER: 'anyone',
      PATH_INFO: path,
      QUERY_STRING: query ?? '',
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers['content-type'] ?? '',
    },
  });
  const pieces = [];
  request.pipe(backend.stdin);
  backend.stdout.on('data', (piece) => pieces.push(piece)).on('end', () => {
    const whole = Buffer.concat(pieces);
    const end = whole.indexOf('\r\n\r\n');
    response.setHeader('content-type', /Content-Type: (.*)/.exec(whole.toString('latin1', 0, end))?.[1] ?? '');
    response.end(whole.subarray(end + 4));
  });
}

function zeros(response, size) {
  const piece = Buffer.alloc(1 << 20);
  let left = size;
  response.setHeader('content-length', size);
  (function more() {
    while (left > 0) {
      const step = Math.min(left, piece.length);
      left -= step;
      if (!response.write(piece.subarray(0, step))) return response.once('drain', more);
    }
    return response.end();
  })();
}

// Sends the body back as it arrives, and then the trailer and the credentials in a trailer.
function mirror(request, response) {
  response.writeHead(200, { 'content-type': request.headers['content-type'] ?? 'text/plain' });
  request.on('data', (piece) => response.write(piece)).on('end', () => {
    response.addTrailers({ 'x-got': JSON.stringify(request.trailers), 'x-echo': request.headers.authorization ?? '' });
    response.end();
  });
}

const ODDITIES = {
  coding: 'HTTP/1.1 200 OK\r\nContent-Encoding: UTF-8\r\nContent-Length: 3\r\n\r\nodd',
  lengths: 'HTTP/1.1 200 OK\r\nContent-Length: 3, 3\r\nContent-Length: 3\r\n\r\nodd',
  stray: '\r\nHTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nodd\r\n',
};

function serve(request, response) {
  const [path, query] = request.url.split('?');
  const [before, last] = path.split('/').slice(-2);
  const file = [`${folder}/www${path}`, `${folder}/www${path}index.html`].find(
    (name) => fs.statSync(name, { throwIfNoEntry: false })?.isFile());

  note('site', request.httpVersion, request.method, request.url, request.headers.authorization ?? '-',
    request.headers.upgrade ?? '');
  if (path.includes('.git/')) return git(request, response, path, query);
  if (before === 'zeros') return request.resume() && zeros(response, Number(last));
  if (last === 'mirror') return mirror(request, response);
  if (last === 'forever') return response.write('first\n');
  if (last === 'cut') return response.write('first', () => setTimeout(() => response.destroy(new Error('cut')), 50));
  if (last in ODDITIES) return request.socket.end(ODDITIES[last]);
  if (path.startsWith('/debian/') && !file) response.statusCode = 404;
  if (last === 'packed') response.setHeader('content-encoding', 'gzip');
  if (file?.endsWith('.html')) response.setHeader('content-type', 'text/html');
  return request.resume().on('end', () => {
    response.end(file && request.method === 'GET' ? fs.readFileSync(file) : request.headers.authorization ?? 'hello');
  });
}

function upgrade(request, socket) {
  note('site', request.httpVersion, request.method, request.url, '-', request.headers.upgrade);
  socket.write('HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n');
  socket.pipe(socket);
}

const pem = fs.readFileSync(`${folder}/server.pem`);
const servers = {
  9443: http2.createSecureServer({ key: pem, cert: pem, allowHTTP1: true, maxSessionMemory: 1000 }, serve),
  9080: http.createServer(serve).on('upgrade', upgrade),
  9081: http2.createServer(serve),
};
// Connections are cut on purpose.
process.on('uncaughtException', (error) => note('site error', error.code ?? error));
Promise.all(Object.entries(servers).map(([port, server]) => new Promise((done) => server.listen(port, done))))
  .then(() => note('site ready'));
