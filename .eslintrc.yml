root: true
extends: eslint:recommended
parserOptions: { ecmaVersion: 2019 }
env: { browser: true, es2017: true }
overrides:
  - { files: [tools/*.js], env: { browser: false, node: true } }
rules:
  eqeqeq: error
  indent: [error, 2]
  max-len: [error, 120]
  no-eval: error
  no-shadow: error
  no-var: error
  prefer-const: error
  quotes: [error, double]
  semi: error
  # A model's text must never be parsed as markup.
  no-restricted-properties:
    [error, { property: innerHTML }, { property: outerHTML }, { property: insertAdjacentHTML }, { property: write }]
