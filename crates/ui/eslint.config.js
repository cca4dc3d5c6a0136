import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";

export default defineConfig(
  { ignores: ["page/vendor"] },
  { extends: [js.configs.recommended], languageOptions: { globals: { ...globals.browser, uPlot: false } } },
  { files: ["test/**"], languageOptions: { globals: globals.node } },
);
