import sys

import pytest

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
