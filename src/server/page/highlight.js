// Light colouring of code: comments, strings, numbers, calls and the commonest keywords.

const KEYWORDS = new Set(
  `and as async await bool break case catch char class const continue def default defer del do done
  double elif else end enum esac except export extends false False fi finally float fn for from func
  function if impl import in int interface is lambda let long loop match mod mut new nil None not
  null NULL or package pass private pub public raise return self sizeof static struct switch then
  this throw trait true True try type typedef undefined unsigned use using var void while with yield
  AND AS BY CREATE DELETE FROM GROUP HAVING INSERT INTO JOIN LIMIT NOT ON OR ORDER SELECT SET TABLE
  UPDATE VALUES WHERE`.split(/\s+/),
);
const PLAIN_LANGUAGES = /^(|text|txt|plain|plaintext|markdown|md|output|diff)$/;
const HASH_LANGUAGES =
  /^(py|python3?|sh|bash|zsh|shell|ruby|rb|perl|r|ya?ml|toml|c?make|dockerfile)$/;

function commentPattern(language) {
  if (HASH_LANGUAGES.test(language)) return /(?<!\S)#.*/;
  if (/^(sql|lua|haskell)$/.test(language)) return /--.*/;
  if (/^(html|xml|svg)$/.test(language)) return /<![-]-[^]*?(?:-->|$)/;
  return /(?<!:)\/\/.*|\/\*[^]*?(?:\*\/|$)/;
}

function tokenPattern(language) {
  const string = /"""[^]*?(?:"""|$)|"(?:\\.|[^"\\\n])*"|(?<![&<])'(?:\\.|[^'\\\n])*'|`[^`]*`/;
  const rest = /(?<number>\b\d[\w.]*)|(?<word>[A-Za-z_]\w*)/;
  const comment = commentPattern(language);
  return new RegExp(
    `(?<comment>${comment.source})|(?<string>${string.source})|${rest.source}`,
    "g",
  );
}

function tokenKind(token, code) {
  const kind = ["comment", "string", "number"].find((name) => token.groups[name]);
  if (kind) return kind;
  if (KEYWORDS.has(token[0])) return "keyword";
  return code[token.index + token[0].length] === "(" ? "call" : null;
}

function highlight(code, language) {
  if (PLAIN_LANGUAGES.test(language)) return [code];
  const nodes = [];
  let done = 0;
  for (const token of code.matchAll(tokenPattern(language))) {
    const className = tokenKind(token, code);
    if (!className) continue;
    nodes.push(code.slice(done, token.index), element("span", { className }, token[0]));
    done = token.index + token[0].length;
  }
  return [nodes, code.slice(done)];
}
