const assert = require('node:assert/strict');
const { test } = require('node:test');
const { Sandbox } = require('e2b');
const { sharedServer } = require('./harness');

sharedServer();

test('a sandbox runs until it is killed', async () => {
  const sandbox = await Sandbox.create();
  assert.equal(await sandbox.isRunning(), true);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), true);
  assert.equal(await sandbox.isRunning(), false);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
});
