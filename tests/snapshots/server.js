// Counts requests. Each answer needs a timer, the thread pool and the collector to work.
const fs = require('fs');
let requests = 0;
setInterval(() => { global.garbage = Array.from({length: 50000}, (_, i) => ({i})); }, 20);
require('http').createServer((request, response) => {
  setTimeout(() => fs.readFile(__filename, () => response.end(String(++requests))), 30);
}).listen(8000, '127.0.0.1');
