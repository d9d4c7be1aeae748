// Requests to a sandbox's daemon port without the SDK, for what it never sends.
function headersOf(sandbox) {
  return {
    'E2b-Sandbox-Id': sandbox.sandboxId,
    'E2b-Sandbox-Port': '49983',
    'X-Access-Token': sandbox.envdAccessToken,
  };
}

function send(sandbox, path, { headers, ...options } = {}) {
  return fetch(process.env.E2B_SANDBOX_URL + path, { ...options, headers: { ...headersOf(sandbox), ...headers } });
}

// A message that is no string or Buffer is sent as JSON.
function bytesOf(message) {
  return Buffer.from(typeof message === 'string' || Buffer.isBuffer(message) ? message : JSON.stringify(message));
}

async function unary(sandbox, method, message, headers = {}) {
  const answer = await send(sandbox, method, {
    method: 'POST',
    headers: { 'Content-Type': 'application/json', ...headers },
    body: bytesOf(message),
  });
  return { status: answer.status, ...(await answer.json()) };
}

function frame(message, flags = 0) {
  const body = bytesOf(message);
  const header = Buffer.from([flags, 0, 0, 0, 0]);
  header.writeUInt32BE(body.length, 1);
  return Buffer.concat([header, body]);
}

function openStream(sandbox, method, body, headers = {}) {
  return send(sandbox, method, {
    method: 'POST',
    headers: { 'Content-Type': 'application/connect+json', ...headers },
    body,
  });
}

// All of a stream's messages. The last says how it ended.
async function stream(...request) {
  const messages = [];
  let rest = Buffer.from(await (await openStream(...request)).arrayBuffer());
  while (rest.length) {
    const end = 5 + rest.readUInt32BE(1);
    messages.push(JSON.parse(rest.subarray(5, end)));
    rest = rest.subarray(end);
  }
  return messages;
}

module.exports = { send, unary, frame, openStream, stream };
