"""Whether the output is JSON that fits a JSON Schema: the grader's own, or else the case's."""

import jsonschema
from referencing import Registry
from referencing.exceptions import Unresolvable

from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import SchemaGrader
from skillratchet.evaluation.graders.expected import ExpectedAnswer
from skillratchet.formats.model_output import NOT_JSON, json_in


class FitsSchema(ExpectedAnswer):
    settings: SchemaGrader

    def needs_expected(self) -> bool:
        return self.settings.json_schema is None

    def matches(self, case: Case, text: str) -> bool:
        schema = self.settings.json_schema
        if schema is None:
            schema = json_in(case.wanted) if isinstance(case.wanted, str) else case.wanted
        if not isinstance(schema, dict):
            raise ValueError("its `expected` is not a JSON Schema")
        kind, value = jsonschema.validators.validator_for(schema), json_in(text)
        try:
            kind.check_schema(schema)
            # An empty registry, so that a `$ref` is never fetched from the network.
            return value is not NOT_JSON and kind(schema, registry=Registry()).is_valid(value)
        except jsonschema.SchemaError as error:
            raise ValueError(f"its schema is not valid ({error.message})") from None
        except Unresolvable as error:
            raise ValueError(f"the schema refers to something outside itself ({error})") from None
