// The dashboard's icons. Each is one SVG path in a 24 × 24 box, which CSS strokes in the colour of the text.

import { svg } from "./dom.js";

const ICON_PATHS = {
  logo: "M4 7l8 14 8-14M12 6.5a2 2 0 1 0 0 4 2 2 0 0 0 0-4M7.5 4.2a7 7 0 0 1 9 0",
  overview: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
  findings: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM12 8v4.5M12 16v.01",
  inventory: "M4 4h16v6H4zM4 14h16v6H4zM7.5 7v.01M7.5 17v.01",
  graph: "M3 10h4v4H3zM17 3h4v4h-4zM17 17h4v4h-4zM7 12c6 0 4-7 10-7M7 12c6 0 4 7 10 7",
  changes: "M12 4v10M7 9h10M7 19h10",
  runs: "M3 12h4l3-8 4 16 3-8h4",
  scope: "M12 5a7 7 0 1 0 0 14 7 7 0 0 0 0-14M12 2v6M12 16v6M2 12h6M16 12h6",
  tokens: "M8 12a4 4 0 1 0 0 8 4 4 0 0 0 0-8M11 13l9-9M16 8l3 3",
  projects: "M3 5h6l2 3h10v11H3z",
  swap: "M8 9l4-4 4 4M8 15l4 4 4-4",
  theme: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16v16M12 9h7M12 15h7",
  signOut: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14M16 16l5 5",
  picture: "M3 5h18v14H3zM3 9h18M6 7v.01",
  check: "M5 13l4 4L19 7",
  alert: "M12 4l9 16H3zM12 10v4M12 17v.01",
  plus: "M12 5v14M5 12h14",
  play: "M7 5l12 7-12 7z",
  pause: "M8 5v14M16 5v14",
  stop: "M6 6h12v12H6z",
};

/** @typedef {keyof typeof ICON_PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  return svg(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: ICON_PATHS[name] }),
  );
}
