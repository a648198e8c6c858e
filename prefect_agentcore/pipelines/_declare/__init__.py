"""What a program declares: steps, nested pipelines and the pipeline itself, checked and fingerprinted."""

from prefect_agentcore.pipelines._declare._definition import (
    DEFINITION_ATTRIBUTE as DEFINITION_ATTRIBUTE,
    Definition as Definition,
    OfState as OfState,
    Results as Results,
    definition_of as definition_of,
    explicit_version as explicit_version,
    is_pipeline as is_pipeline,
    ordered_steps as ordered_steps,
    seed_recipe as seed_recipe,
)
from prefect_agentcore.pipelines._declare._flow import PipelineFlow as PipelineFlow, validated as validated
from prefect_agentcore.pipelines._declare._flow_parameters import (
    parameter_types as parameter_types,
    with_models_read as with_models_read,
)
from prefect_agentcore.pipelines._declare._options import (
    cap_fault as cap_fault,
    checked_scope as checked_scope,
    file_version as file_version,
    option_faults as option_faults,
    pipeline_code as pipeline_code,
    seed_extractors as seed_extractors,
)
from prefect_agentcore.pipelines._declare._steps import (
    NestedStep as NestedStep,
    Step as Step,
    TaskStep as TaskStep,
    Wiring as Wiring,
    nested as nested,
    step as step,
    unknown_option as unknown_option,
)
