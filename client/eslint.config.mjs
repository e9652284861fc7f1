import js from "@eslint/js";
import typescript from "typescript-eslint";

const parsesHtml = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  { ignores: ["generated", "python"] },
  js.configs.recommended,
  ...typescript.configs.strictTypeChecked.map((config) => ({ ...config, files: ["**/*.ts"] })),
  {
    files: ["**/*.ts"],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "no-restricted-properties": [
        "error",
        ...parsesHtml.map((property) => ({ property, message: "A model's text must stay text." })),
      ],
    },
  },
];
