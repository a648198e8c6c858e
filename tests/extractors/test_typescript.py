import sys

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from prefect_agentcore.errors import MissingExtraError
from prefect_agentcore.extractors import typescript_symbols
from prefect_agentcore.results import Fact


@pytest.fixture
def symbols(extract):
    return lambda source, path="m.ts": extract(typescript_symbols(), {path: source})


def test_an_interface_lists_its_members_without_comments(symbols):
    source = """
        export interface Page<T> extends Base {
          /** How many. */
          readonly size?: number;
          at(index: number /* from 0 */): T,
        }
        export interface Page<T> { url: "http://a//b" }
    """
    assert symbols(source, "src/models.ts") == [
        Fact(
            kind="type",
            name="Page",
            path="src/models.ts",
            specifier="./src/models",
            members=("readonly size?: number", "at(index: number): T", 'url: "http://a//b"'),
            attrs={"bases": "extends Base", "parameters": "<T>"},
        )
    ]


def test_a_class_lists_what_its_users_can_reach(symbols):
    [cart] = symbols("""
        @Injectable() export class Cart extends Base implements Payable {
          @Input() id: string = "a";
          private cache = 1; #secret = 2;
          static { init(); }
          constructor(public owner: User) { super(); }
          add(item: Item): void;
          add(item: any) {}
          @Log() static async load(id: string): Promise<Cart> { return fetch(id); }
          clear = (all: boolean): void => {};
        }
    """)
    assert cart.attrs == {"bases": "extends Base implements Payable"}
    assert cart.members == (
        "id: string",
        "constructor(public owner: User)",
        "add(item: Item): void",
        "static async load(id: string): Promise<Cart>",
        "clear: (all: boolean): void",
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("export async function f<T>(\n a: T,\n): Promise<T> {}", ["symbol f async <T>(a: T): Promise<T>"]),
        ("export const f = a => a, N: number = 3", ["symbol f (a)", "symbol N : number = 3"]),
        (
            "export function f(a: A): A\nexport function f(): B\nexport function f(x?) {}",
            ["symbol f (a: A): A; (): B"],
        ),
        ("export declare function f(): void;", ["symbol f (): void"]),
        ("export type Id<T> =\n | 'a' // first\n | T", ["type Id <T> = 'a' | T"]),
        ("export enum Size { S, M = 'm' }", ["type Size S M = 'm'"]),
        ("export const { a, b: c, d = e, ...f } = g", ["symbol a", "symbol c", "symbol d", "symbol f"]),
        ("function f(a) {}\nconst hidden = 1\nexport { f as g }", ["symbol g (a)"]),
        (
            "export { Order, pay } from './o'\nexport * as ns from './n'",
            ["type Order ./o", "symbol pay ./o", "symbol ns ./n"],
        ),
        ("export namespace Api { export const a = 1; const b = 2 }", ["symbol Api a"]),
        ("export const apiKey = 'hunter2'", ["symbol apiKey = ..."]),
        ("export default function App(p: P) {}", ["symbol App (p: P) default"]),
        ("class App {}\nexport default App", ["type App default"]),
        ("export default { a: 1 }", ["symbol default default"]),
    ],
)
def test_each_export_gives_one_fact(symbols, source, expected):
    parts = [[f.kind, f.name, f.signature, *f.members, f.ref, f.attrs.get("export")] for f in symbols(source)]
    assert [" ".join(filter(None, each)) for each in parts] == expected


@pytest.mark.parametrize(
    ("path", "specifier"),
    [("ui/index.tsx", "./ui"), ("a.d.ts", "./a"), ("a.mts", "./a.mjs"), ("reindex.ts", "./reindex")],
)
def test_the_specifier_is_the_path_to_import(symbols, path, specifier):
    assert [fact.specifier for fact in symbols("export const a = 1", path)] == [specifier]


def test_tsx_and_ts_have_their_own_grammars(extract, warned):
    sources = {"a.tsx": "export const A = () => <p>hi</p>", "b.ts": "export const b = <number>c"}
    assert [fact.name for fact in extract(typescript_symbols(), sources)] == ["A", "b"]
    assert warned == []


def test_a_syntax_error_costs_its_statement_and_warns(symbols, warned):
    assert [fact.name for fact in symbols("export const a = 1;\nexport const b = = 2;\n")] == ["a"]
    assert warned == ["typescript_symbols: m.ts, line 2: this statement cannot be parsed, and was left out."]


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "tree_sitter_typescript", None)
    with pytest.raises(MissingExtraError, match=r"prefect-agentcore\[typescript\]"):
        typescript_symbols()


MEMBERS = [
    "(): Array<S>",
    "<U>(pick: (all: S) => U): U",
    "<U extends { a: 1 }>(a: U): U[]",
    "new <U>(a: U): void",
    "[key: string]: unknown",
    "in: 'query'",
    "in_progress?: boolean",
    "abstract: string",
    "at<U>(index: U): typeof a.b",
    "readonly pair: [symbol: string, count: 2]",
    "load: () => import('./a').Page<S>",
]


@settings(suppress_health_check=list(HealthCheck), derandomize=True)
@given(
    st.lists(st.sampled_from(MEMBERS), min_size=1, max_size=5, unique=True), st.sampled_from(["", " // a"])
)
def test_members_read_the_same_without_semicolons(symbols, warned, members, comment):
    body = "".join(f"  {member}{comment}\n" for member in members)
    interface, alias = symbols(f"export interface A<S> {{\n{body}}}\nexport type B<S> = {{\n{body}}}\n")
    assert interface.members == tuple(members)
    assert alias.signature == f"<S> = {{ {'; '.join(members)} }}"
    assert warned == []


def test_a_repair_leaves_strings_and_expressions_alone(symbols, warned):
    source = """
        export interface A<in out T> {
          (): T
          <U>(): U
        }
        export const page = `a: b
          <i>(c)`, less = a.b
          < c
        export function first
          <T>(all: T[]): T {}
        export const broken = = 1
    """
    signatures = [fact.signature for fact in symbols(source)]
    assert signatures == [None, "= `a: b <i>(c)`", "= a.b < c", "<T>(all: T[]): T"]
    assert warned == ["typescript_symbols: m.ts, line 11: this statement cannot be parsed, and was left out."]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "declare function f(): f.T\ndeclare namespace f { interface T {} }\ntype Own = 1\nexport = f",
            ["f ./m module.exports", "T ./m"],
        ),
        ("declare class C {}\nexport = C\nexport as namespace G", ["C ./m module.exports"]),
        (
            "declare namespace n { const a: 1; const b: 2; export { a as c } }\nexport = n",
            ["n ./m module.exports", "c ./m"],
        ),
        ("import x = require('x')\nexport = x.Y", ["Y ./m module.exports"]),
        ("declare const a: 1\nexport = { a }", ["default ./m module.exports", "a ./m"]),
        ("import 'x'\ninterface A {}\nexport const b: 1", ["A ./m", "b ./m"]),
        ("interface A {}\nexport const b: 1\nexport {}", ["b ./m"]),
        ("export default function (): void", ["default ./m default"]),
        ("export type * from './a'", []),
        ("declare function f(): void", ["f global"]),
        ("export {}\ndeclare global { interface Window { a: 1 } }", ["Window global"]),
        ("declare module 'x' {\n function f(): void\n global { var g: 1 }\n}", ["f x", "g global"]),
        ("declare module 'x' { class C {}\n export = C }", ["C x module.exports"]),
        ("import 'x'\ndeclare module 'x' { interface Request { user: 1 } }", ["Request x"]),
    ],
)
def test_a_declaration_file_gives_what_it_offers(symbols, warned, source, expected):
    parts = [[fact.name, fact.specifier, *fact.attrs.values()] for fact in symbols(source, "m.d.ts")]
    assert [" ".join(filter(None, each)) for each in parts] == expected
    assert warned == []


def test_an_addition_to_a_module_does_not_pass_for_the_whole_type(symbols):
    [fact] = symbols("import 'x'\ndeclare module 'x' { interface Request { user: User } }")
    assert (fact.specifier, fact.attrs) == (None, {"augments": "x"})
