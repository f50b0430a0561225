"""Errors, which every route gives in OpenAI's shape."""

import math
from typing import Any

from fastapi import Depends, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Refusal(Exception):
    def __init__(
        self, status: int, code: str, message: str, *, wait: float = 0, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self._code, self._wait, self._param = status, code, wait, param

    def as_json(self) -> dict[str, Any]:
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {
            "message": str(self),
            "type": _TYPES.get(self.status, usual),
            "param": self._param,
            "code": self._code,
        }
        return {"error": error}

    def response(self) -> JSONResponse:
        headers = {"Retry-After": str(math.ceil(self._wait))} if self._wait else {}
        if self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        if self.status == 408:
            headers["Connection"] = "close"
        return JSONResponse(self.as_json(), self.status, headers)


def json_body[Model: BaseModel](model: type[Model]) -> Any:
    """A parameter that is the request's body. Any Content-Type will do, as `curl -d` needs."""

    async def parse(request: Request) -> Model:
        try:
            return model.model_validate_json(await request.body())
        except ValidationError as error:
            first = error.errors()[0]
            param = ".".join(map(str, first["loc"])) or None
            message = f"{param or 'The body'}: {first['msg']}."
            raise Refusal(400, "invalid_request", message, param=param) from error

    return Depends(parse)
