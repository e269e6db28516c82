// A stand-in for a client that shows MCP Apps: a sandboxed frame under the specification's default policy.
({ html, input, result, capabilities }) => {
  const policy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";
  const frame = Object.assign(document.createElement("iframe"), { sandbox: "allow-scripts", width: 720 });
  frame.srcdoc = html.replace("<head>", `<head><meta http-equiv="Content-Security-Policy" content="${policy}">`);
  window.heard = [];
  window.send = (message) => frame.contentWindow.postMessage({ jsonrpc: "2.0", ...message }, "*");
  addEventListener("message", async ({ data }) => {
    const { id, method, params } = data;
    heard.push(data);
    if (method === "ui/initialize") {
      const [hostInfo, hostContext] = [{ name: "host", version: "1" }, { theme: "dark" }];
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
