import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.browser, Plotly: "readonly" } } },
  { files: ["select_lightning/reports/**"], languageOptions: { sourceType: "script" } },
];
