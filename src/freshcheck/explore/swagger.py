"""Turns Swagger 2.0 into as much OpenAPI 3.0 as it takes to make requests."""

from __future__ import annotations

from typing import Any

_METHODS = ("get", "put", "post", "delete", "patch")
_OF_A_PARAMETER = ("name", "in", "required", "description", "collectionFormat", "allowEmptyValue")


def as_openapi(swagger: dict[str, Any]) -> dict[str, Any]:
    """Raises AttributeError, LookupError or TypeError if the description is malformed."""
    shared, paths = swagger.get("parameters", {}), {}
    for path, item in swagger.get("paths", {}).items():
        operations = {}
        for method in _METHODS:
            if method in item:
                listed = [*item.get("parameters", ()), *item[method].get("parameters", ())]
                resolved = [
                    shared[each["$ref"].rpartition("/")[2]] if "$ref" in each else each
                    for each in listed
                ]
                operations[method] = _operation(resolved)
        paths[swagger.get("basePath", "").rstrip("/") + path] = operations
    return {
        "openapi": "3.0.3",
        "info": {"title": "", "version": ""},
        "paths": paths,
        "definitions": swagger.get("definitions", {}),  # where its references point
    }


def _operation(parameters: list[dict[str, Any]]) -> dict[str, Any]:
    operation: dict[str, Any] = {"parameters": [], "responses": {"default": {"description": ""}}}
    form: dict[str, Any] = {}
    for each in {(each["name"], each["in"]): each for each in parameters}.values():
        schema = {key: value for key, value in each.items() if key not in _OF_A_PARAMETER}
        if each["in"] == "body":
            operation["requestBody"] = _body("application/json", each["schema"])
        elif each["in"] == "formData" and each.get("type") != "file":
            form[each["name"]] = schema
        elif each["in"] != "formData":
            required = bool(each.get("required")) or each["in"] == "path"
            kept = {"name": each["name"], "in": each["in"], "required": required}
            operation["parameters"].append(kept | {"schema": schema})
    if form:
        schema = {"type": "object", "properties": form, "required": list(form)}
        operation["requestBody"] = _body("application/x-www-form-urlencoded", schema)
    return operation


def _body(media_type: str, schema: Any) -> dict[str, Any]:
    return {"required": True, "content": {media_type: {"schema": schema}}}
