import js from "@eslint/js";
import globals from "globals";

/** @param {string[]} files @param {string} regex @param {string} message */
const forbid = (files, regex, message) => ({
  files,
  rules: { "no-restricted-imports": ["error", { patterns: [{ regex, message }] }] },
});

export default [
  { ignores: ["static/timeline/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { eqeqeq: "error", "prefer-const": "error" } },
  forbid(["static/lib/**"], "^\\.\\./", "lib/ imports nothing above it."),
  forbid(["static/shell/**"], "/views/", "The shell loads a place only by its name."),
  forbid(["static/views/**"], "^\\.\\./(?!\\.\\./(lib|timeline)/)", "A place imports only lib/ and timeline/."),
];
