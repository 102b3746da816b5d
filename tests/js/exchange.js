// One conversation through @stomp/stompjs, the same in Node and in a page.
// Resolves to what was received, once the broker has confirmed the DISCONNECT.
function exchange(StompJs, brokerURL, queue) {
  return new Promise((resolve, reject) => {
    const received = [];
    const client = new StompJs.Client({ brokerURL, reconnectDelay: 0, splitLargeFrames: true });
    client.onStompError = (frame) => reject(new Error(frame.headers.message));
    client.onWebSocketError = () => reject(new Error("the WebSocket failed"));
    client.onDisconnect = () => resolve({ subprotocol, version, received });
    let subprotocol, version;

    function take(message) {
      const binary = message.headers.kind === "binary";
      received.push({
        note: message.headers.note,
        body: binary ? Array.from(message.binaryBody) : message.body,
      });
      message.ack();
      if (received.length === 3) client.deactivate();
    }

    client.onConnect = () => {
      subprotocol = client.webSocket.protocol;
      version = client.connectedVersion;
      client.subscribe(queue, take, { ack: "client-individual", "activemq.prefetchSize": "1" });
      client.publish({ destination: queue, headers: { note: "a:b\nc" }, body: "żółw 🐢" });
      client.publish({
        destination: queue,
        headers: { note: "bytes", kind: "binary" },
        binaryBody: new Uint8Array([0, 255, 10, 0]),
      });
      const transaction = client.begin();
      client.publish({
        destination: queue,
        headers: { note: "split", transaction: transaction.id },
        body: "ż".repeat(20000),
      });
      transaction.commit();
    };
    client.activate();
  });
}

if (typeof module !== "undefined") {
  globalThis.WebSocket = require("ws"); // Node has its own only from version 22
  exchange(require("@stomp/stompjs"), ...process.argv.slice(2)).then((outcome) =>
    console.log(JSON.stringify(outcome)),
  );
}
