import json

from prefect import flow, task
from pydantic import SecretStr
from pydantic_ai import Agent, BinaryContent
from pydantic_ai.durable_exec.prefect import PrefectDurability

from prefect_agentcore import Fact, ResultsLedger, current_results, pipeline, results_hooks, step
from prefect_agentcore.extractors import python_symbols
from prefect_agentcore.pydantic_ai import StepSupport
from tests.support.agents import agent_step, agent_with, failing
from tests.support.openai_stub import conversation, tool_calls, tool_results
from tests.support.pipelines import command, flow_of, python


def recording(*names):
    facts = [Fact(kind="table", name=name, signature=f"columns of {name}") for name in names]
    return step(lambda ctx: ctx.results.record(facts=facts), name="tables")


def tool_names(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def test_a_request_holds_the_names_on_disk_also_after_a_rename(serve, work_folder):
    source = work_folder / "shop" / "models.py"
    stub, agent = serve("Done."), agent_with(instructions="Write code.")

    @step(extract=[python_symbols("shop/*.py")])
    def models(ctx):
        source.parent.mkdir()
        source.write_text("class Order: ...\nclass Customer: ...\n")

    @step(after=[models, "before"])
    def rename(ctx):
        source.write_text(source.read_text().replace("Customer", "Client"))

    before = agent_step(agent, name="before", after=models)
    after = [agent_step(agent, name=mode, mode=mode, after=rename) for mode in ("sync", "async")]
    run = flow_of(models, before, rename, *after)()

    system, user = zip(*(request["messages"] for request in stub.requests), strict=True)
    assert all(message == {"role": "system", "content": "Write code."} for message in system)
    first, *later = (message["content"][0]["text"] for message in user)
    assert "`Customer`" in first and "import from `shop.models`" in first
    assert later == [run.told("sync").prompt] * 2
    assert all(name in later[0] for name in ("`Order`", "`Client`", "`shop.models`"))
    assert "Customer" not in later[0]


def test_each_request_extends_the_last_and_the_history_stays_clean(serve):
    stub = serve(conversation(tool_calls(("ping", {})), "Done."))

    def ping() -> str:
        return "pong"

    @step(after="tables")
    def work(ctx):
        return {"history": agent_with(ping).run_sync("Go.").all_messages_json().decode()}

    run = flow_of(recording("orders"), work)()
    first, second = stub.requests
    assert (second["messages"][:1], second["tools"]) == (first["messages"], first["tools"])
    assert tool_names(first) == ["ping", "read_tool_result"]
    assert "orders" not in run.state["history"]


def test_facts_that_the_budget_dropped_can_be_looked_up(serve):
    searches = [{"name": "TABLE_119"}, {"kind": "table", "skip": 50}, {"step": "nowhere"}]
    stub = serve(tool_calls(*(("look_up_facts", search) for search in searches)), "Done.")
    tables = recording(*(f"table_{number:03}" for number in range(120)))
    flow_of(tables, agent_step(agent_with(), after=tables), results=ResultsLedger(max_chars=1500))()
    assert "table_119" not in json.dumps(stub.requests[0])
    one, page, nothing = tool_results(stub.requests[1])
    assert one == "- table `table_119`: columns of table_119 (reported); from tables"
    assert page.startswith("- table `table_050`") and "20 more" in page
    assert nothing == "No fact matches."


def test_telling_can_be_switched_off(serve):
    stub = serve("Done.")
    flow_of(recording("orders"), agent_step(agent_with(support=StepSupport(tell=False)), after="tables"))()
    assert stub.requests[0]["messages"] == [{"role": "user", "content": "Go."}]


def test_an_agent_in_a_hooked_plain_task_is_told(serve, work_folder):
    stub = serve("Done.")

    @task(**results_hooks(extract=[python_symbols("models.py")]))
    def models():
        (work_folder / "models.py").write_text("class Order: ...\n")

    @task(**results_hooks())
    def api():
        return agent_with().run_sync("Go.").output

    assert flow(lambda: [models(), api()][-1], name="plain")() == "Done."
    assert "`Order`" in json.dumps(stub.requests[0])


def test_the_look_up_works_beside_pydantic_ais_own_durability(serve):
    stub = serve(tool_calls(("look_up_facts", {"name": "table_199"})), "Done.")
    agent = Agent(stub.model, name="durable", capabilities=[StepSupport(), PrefectDurability()])

    @task(**results_hooks())
    def tables():
        current_results().record(facts=[Fact(kind="table", name=f"table_{n}" * 9) for n in range(200)])

    @task(**results_hooks())
    def api():
        agent.run_sync("Go.")

    flow(lambda: [tables(), api()], name="plain")()
    assert "table_199" in tool_results(stub.requests[1])[0]


def test_outside_a_step_an_agent_is_left_as_it_is(serve):
    stub = serve("Done.")
    agent_with().run_sync("Go.")
    assert (stub.requests[0]["messages"], tool_names(stub.requests[0])) == (
        [{"role": "user", "content": "Go."}],
        [],
    )


def test_told_shows_each_request_sent_with_known_secrets_masked(serve, monkeypatch):
    serve("Done.")
    monkeypatch.setenv("SHOP_API_KEY", "from-the-environment")
    agent = agent_with(
        instructions="Be brief.", model_settings={"extra_headers": {"X-Api-Key": "in-a-header"}}
    )
    picture = BinaryContent(b"pixels" * 100, media_type="image/png")
    prompt = ["Use a-parameter and from-the-environment in def login(password: str).", picture]

    @pipeline(steps=[agent_step(agent, prompt, then=failing(), retries=1)])
    def secretive(token: SecretStr):
        pass

    secretive(SecretStr("a-parameter"))
    printed = command("told", "last", "work", "--json").stdout
    [request] = json.loads(printed)["requests"]
    [message] = request["messages"]
    assert (request["model"].endswith(":stub"), message["instructions"]) == (True, "Be brief.")
    assert message["parts"][0]["content"][0] == "Use ********** and ********** in def login(password: str)."
    assert "in-a-header" not in printed and picture.base64 not in printed


def test_storing_requests_can_be_switched_off(serve, default_store):
    serve("Done.")
    run = flow_of(agent_step(agent_with(support=StepSupport(store_requests=False)), "A private prompt."))()
    assert run.told("work").requests == ()
    assert not any(b"private" in path.read_bytes() for path in default_store.rglob("*.json"))


def test_without_the_extra_the_import_says_what_to_install():
    done = python("-c", "import sys; sys.modules['pydantic_ai'] = None; import prefect_agentcore.pydantic_ai")
    assert "MissingExtraError: prefect_agentcore.pydantic_ai needs the 'ai' extra" in done.stderr
