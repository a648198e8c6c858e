"""What a step's work is made from: the project's code that it uses, and the project's files that it reads."""

from prefect_agentcore._sources._audit import listen as listen
from prefect_agentcore._sources._closures import Closure as Closure
from prefect_agentcore._sources._code import (
    OWN_CODE as OWN_CODE,
    Code as Code,
    CodeReader as CodeReader,
    changed_code as changed_code,
)
from prefect_agentcore._sources._project import (
    Project as Project,
    home_of as home_of,
    portable as portable,
    root_of as root_of,
    shown as shown,
)
from prefect_agentcore._sources._recordings import Recording as Recording
from prefect_agentcore._sources._syntax import spelled as spelled
from prefect_agentcore._sources._texts import adopt_package_of as adopt_package_of, filename_of as filename_of
