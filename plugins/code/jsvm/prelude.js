// Gives a script its globals, and returns how the interpreter's side speaks to it.
(function (names, log, call) {
  const { parse, stringify } = JSON;
  const plain = (_, v) =>
    typeof v === "bigint" || v instanceof Error ? String(v) : v instanceof Map || v instanceof Set ? [...v] : v;
  const encode = (v) => stringify(v, plain);
  const show = (v) => {
    try {
      return typeof v === "object" && !(v instanceof Error) ? encode(v) : String(v);
    } catch {
      return "[an object that JSON cannot hold]";
    }
  };
  const print = (...values) => log(values.map(show).join(" ") + "\n");
  globalThis.console = { log: print, info: print, warn: print, error: print, debug: print };
  globalThis.tools = Object.create(null);
  for (const name of parse(names) ?? []) {
    tools[name] = async (argument = {}) => {
      const answer = parse(await call(name, encode(argument) ?? "null"));
      if (answer.Error) throw new Error(answer.Error);
      return answer.Value;
    };
  }
  const explain = (e) => (e instanceof Error ? show(e) + (/\bscript:(\d+)/.exec(e.stack)?.[0].replace("script:", ", on line ") ?? "") : show(e));
  const run = (script, finish, fail) => void script().then(encode).then((v) => finish(v ?? ""), (e) => fail(explain(e)));
  return { run, explain };
});
