import subprocess
import sys

import pytest

from prefect_agentcore.extractors import python_symbols

PACKAGE = {"code/acme/shop/__init__.py": "", "code/acme/shop/api.py": "class Client: ..."}


def specifier(facts):
    [client] = [fact for fact in facts if fact.name == "Client"]
    return client.specifier


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pyproject.toml", "[tool.setuptools.packages.find]\nwhere = ['code']"),
        ("pyproject.toml", "[tool.setuptools]\npackage-dir = {'' = './code/'}"),
        ("pyproject.toml", "[tool.setuptools]\npackage-dir = {'acme.shop' = 'code/acme/shop'}"),
        ("pyproject.toml", "[tool.hatch.build.targets.wheel]\npackages = ['code/acme']"),
        ("pyproject.toml", "[tool.poetry]\npackages = [{include = 'acme', from = 'code'}]"),
        ("pyproject.toml", "[tool.pdm.build]\npackage-dir = 'code'"),
        ("pyproject.toml", "[tool.uv.build-backend]\nmodule-root = 'code'"),
        ("setup.cfg", "[options]\npackage_dir =\n  = code"),
        ("setup.py", "setup(package_dir={'': 'code'})"),
        ("code/main.py", "from acme.shop import api"),
        ("code/acme/shop/cli.py", "import acme.shop.api as api"),
    ],
)
def test_python_imports_a_namespace_package_by_the_name_that_steps_are_told(extract, tmp_path, path, text):
    name = specifier(extract(python_symbols(), {**PACKAGE, path: text}))
    assert name == "acme.shop.api"
    subprocess.run([sys.executable, "-Sc", f"from {name} import Client"], cwd=tmp_path / "code", check=True)


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ({"code/acme/shop/cli.py": "from shop.api import x", "pyproject.toml": ""}, "shop.api"),
        ({"code/acme/shop/cli.py": "import shop", "pyproject.toml": ""}, "code.acme.shop.api"),
        ({"code/acme/shop/cli.py": "from acme.util import x", "code/acme/util.py": ""}, "acme.shop.api"),
        ({"code/acme/shop/cli.py": "from acme.elsewhere import x"}, "shop.api"),
        ({"pyproject.toml": "[tool"}, "code.acme.shop.api"),
        ({"pyproject.toml": "tool.poetry.packages = [1, {from = 2}]"}, "code.acme.shop.api"),
    ],
)
def test_only_what_bears_on_the_package_decides_its_name(extract, others, expected):
    assert specifier(extract(python_symbols(), {**PACKAGE, **others})) == expected


def test_settings_that_cannot_be_read_warn_once(extract, warned):
    extract(python_symbols(), {**PACKAGE, "pyproject.toml": "[tool"})
    [warning] = warned
    assert "pyproject.toml cannot be read" in warning


def test_a_project_needs_no_init_file_at_all(extract):
    files = {"backend/app/main.py": "from app.db import Client", "backend/app/db.py": "class Client: ..."}
    assert specifier(extract(python_symbols(), files)) == "app.db"


def test_the_work_folder_may_be_the_namespace(extract, tmp_path):
    files = {"shop/__init__.py": "import acme.shop.api", "shop/api.py": "class Client: ..."}
    assert specifier(extract(python_symbols(), files, workdir=tmp_path / "acme")) == "acme.shop.api"


def test_a_folder_named_as_the_package_in_it_is_no_namespace(extract):
    files = {
        "shop/shop/__init__.py": "from shop.config import x",
        "shop/shop/config.py": "class Client: ...",
        "shop/config.py": "",
    }
    assert specifier(extract(python_symbols(), files)) == "shop.config"
