// ESLint's recommended rules for all the JavaScript in the repository. `.ci/lint` installs the packages and runs it.

const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: ["target/"] },
  js.configs.recommended,
  { files: ["dashboard/**/*.js", "tests/browser/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["eslint.config.js"], languageOptions: { sourceType: "commonjs" } },
];
