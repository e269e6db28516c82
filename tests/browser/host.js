// A mock MCP Apps host for test_app.py. It shows the app in a sandboxed iframe under the specification's default
// Content Security Policy. Playwright evaluates this file as one function, and exposes `window.callServer` to it.
({ html, input, result, capabilities }) => {
  const policy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";
  const frame = Object.assign(document.createElement("iframe"), { sandbox: "allow-scripts", width: 720 });
  frame.srcdoc = html.replace("<head>", `<head><meta http-equiv="Content-Security-Policy" content="${policy}">`);

  const send = (message) => frame.contentWindow.postMessage({ jsonrpc: "2.0", ...message }, "*");
  // The tests use these two globals to send their own messages and to inspect the app's.
  window.send = send;
  window.receivedMessages = [];

  addEventListener("message", async ({ data }) => {
    const { id, method, params } = data;
    window.receivedMessages.push(data);
    if (method === "ui/initialize") {
      const hostInfo = { name: "host", version: "1" };
      const hostContext = { theme: "dark" };
      send({ id, result: { protocolVersion: "2026-01-26", hostInfo, hostContext, hostCapabilities: capabilities } });
    } else if (method === "ui/notifications/initialized") {
      send({ method: "ui/notifications/tool-input", params: { arguments: input } });
      send({ method: "ui/notifications/tool-result", params: result });
    } else if (method === "ui/notifications/size-changed") {
      frame.height = params.height;
    } else if (method === "tools/call") {
      send({ id, result: await window.callServer(method, params) });
    }
  });
  document.body.append(frame);
}
