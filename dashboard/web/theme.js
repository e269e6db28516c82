// Switches between the light and dark themes. The dashboard follows the system's setting until the user overrides it.

const STORAGE_KEY = "vedette.theme";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(STORAGE_KEY) ?? "";
}

export function toggleTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const currentTheme = localStorage.getItem(STORAGE_KEY) ?? systemTheme;
  const nextTheme = currentTheme === "dark" ? "light" : "dark";
  // Switching back to the system's theme removes the override, so that the dashboard follows the system again.
  if (nextTheme === systemTheme) localStorage.removeItem(STORAGE_KEY);
  else localStorage.setItem(STORAGE_KEY, nextTheme);
  applyTheme();
}
