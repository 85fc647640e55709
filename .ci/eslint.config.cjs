const { configs } = require("@eslint/js");
const { browser, node } = require("globals");

module.exports = [
  configs.recommended,
  { languageOptions: { globals: browser } },
  { files: ["**/labels.js"], languageOptions: { sourceType: "script" } },
  { files: ["**/*.cjs"], languageOptions: { globals: node } },
];
