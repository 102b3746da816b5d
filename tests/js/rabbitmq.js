// @stomp/stompjs in RabbitMQ's forms: an exchange, a named queue with dead letters, and a call.
// Prints what was received.
globalThis.WebSocket = require("ws"); // Node has its own only from version 22
const { Client } = require("@stomp/stompjs");

const [brokerURL, name] = process.argv.slice(2);

function connect() {
  const connectHeaders = { login: "guest", passcode: "guest", host: "/" };
  const client = new Client({ brokerURL, connectHeaders, reconnectDelay: 0 });
  client.onStompError = (frame) => {
    throw new Error(`${frame.headers.message} ${frame.body}`);
  };
  return new Promise((resolve) => {
    client.onConnect = () => resolve(client);
    client.activate();
  });
}

// Resolves once subscribed, to a function that gives the promise of the next message.
function listen(client, destination, headers = {}) {
  const arrived = [];
  const waiting = [];
  const next = () => arrived.shift() ?? new Promise((resolve) => waiting.push(resolve));
  const take = (message) => (waiting.length ? waiting.shift()(message) : arrived.push(message));
  return new Promise((resolve) => {
    client.watchForReceipt(destination, () => resolve(next));
    client.subscribe(destination, take, { ...headers, receipt: destination });
  });
}

async function main() {
  const [page, worker] = [await connect(), await connect()];
  const seen = {};
  const note = (what, message) => (seen[what] = [message.headers.destination, message.body]);

  const news = await listen(page, `/exchange/events/${name}.#.eu`);
  const dead = await listen(page, `/queue/${name}.dead`);
  const jobs = await listen(worker, `/exchange/events/${name}.*.eu`, {
    ack: "client-individual",
    durable: "true",
    "auto-delete": "false",
    "prefetch-count": "1",
    "x-queue-name": name,
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": `${name}.dead`,
  });
  page.publish({ destination: `/exchange/events/${name}.paid.us`, body: "elsewhere" });
  page.publish({ destination: `/exchange/events/${name}.paid.eu`, body: "żółw" });
  note("news", await news());
  (await jobs()).nack();
  const again = await jobs();
  seen.redelivered = again.headers.redelivered;
  again.nack({ requeue: "false" });
  note("dead", await dead());

  // The library has no subscription for a reply queue, so the reply is an unhandled message.
  const reply = new Promise((resolve) => (page.onUnhandledMessage = resolve));
  const headers = { "reply-to": "/temp-queue/answers" };
  page.publish({ destination: `/amq/queue/${name}`, headers, body: "ping" });
  const request = await jobs();
  worker.publish({ destination: request.headers["reply-to"], body: `${request.body} pong` });
  request.ack();
  seen.reply = [(await reply).headers.subscription, (await reply).body];

  await Promise.all([page.deactivate(), worker.deactivate()]);
  console.log(JSON.stringify(seen));
}

main();
