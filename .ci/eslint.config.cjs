const { configs } = require("@eslint/js");

module.exports = [
  configs.recommended,
  { languageOptions: { sourceType: "script", globals: { document: "readonly" } } },
];
