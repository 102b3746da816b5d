"use strict";

const brokerURL = new URLSearchParams(location.search).get("broker") ?? "ws://127.0.0.1:61615/";
const client = new StompJs.Client({ brokerURL, reconnectDelay: 1000 });
const element = (id) => document.getElementById(id);
let lastSeen = null;

function show(text) {
  element("news").appendChild(document.createElement("li")).textContent = text;
}

function take(message) {
  // The broker no longer had the message that was named, and begins with the oldest that it has.
  if (message.headers["replay-gap"]) show("(Some news may be missing here.)");
  show(message.body);
  lastSeen = message.headers["message-id"];
}

// stomp.js calls this after every reconnect too, and keeps no subscription by itself.
client.onConnect = () => {
  const start = lastSeen ? { "replay-after": lastSeen } : { "replay-from": "0" };
  client.subscribe("/topic/news", take, start);
  element("status").value = "Online";
};
client.onWebSocketClose = () => (element("status").value = "Offline");
client.onStompError = (frame) => show(`(The broker says: ${frame.headers.message})`);

element("switch").addEventListener("click", ({ target }) => {
  target.textContent = client.active ? "Go online" : "Go offline";
  if (client.active) client.deactivate();
  else client.activate();
});

client.activate();
