"""A `Provider` for a model behind an HTTP API, through LangChain. No other layer retries."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from textwrap import shorten
from time import sleep, time
from typing import Any, ClassVar
from urllib.parse import urlsplit

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, message_chunk_to_message
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
)

from funscene.models.privacy import disable_langsmith_tracing
from funscene.models.provider import TextCallback
from funscene.scene.errors import ProviderError, RequestError

MAX_ATTEMPTS = 4
INITIAL_BACKOFF_S = 1.0  # Doubles with each attempt. A Retry-After header takes precedence.
MAX_RETRY_DELAY_S = 120
CONNECT_TIMEOUT_S = 5
PING_TIMEOUT_S = 30
REPLY_TIMEOUT_S = 300
PARSE_ERRORS = (ValueError, LookupError, AttributeError, TypeError)  # Raised by a malformed reply.
# Shorter API keys are placeholders, and redacting them would corrupt ordinary text.
MIN_SECRET_LENGTH = 8


@dataclass(frozen=True)
class Service:
    """The connection defaults of one PROVIDER in `PROVIDER:MODEL`."""

    integration: str  # LangChain's `model_provider`.
    key_variables: tuple[str, ...]  # Environment variables for the API key, in order of precedence.
    default_url: str
    url_variables: tuple[str, ...] = ()  # Environment variables that override `default_url`.
    extra: str | None = None  # The funscene extra that installs the integration.
    needs_key: bool = True


SERVICES = {
    "openai": Service(
        "openai",
        ("OPENAI_API_KEY",),
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    ),
    "ollama": Service("openai", ("OLLAMA_API_KEY",), "http://localhost:11434/v1", needs_key=False),
    "vllm": Service("openai", ("VLLM_API_KEY",), "http://localhost:8000/v1", needs_key=False),
    "llamacpp": Service("openai", ("LLAMA_API_KEY",), "http://localhost:8080/v1", needs_key=False),
    "anthropic": Service(
        "anthropic",
        ("ANTHROPIC_API_KEY",),
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL",),
        "anthropic",
    ),
    "google": Service(
        "google_genai",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "https://generativelanguage.googleapis.com",
        extra="google",
    ),
}


class _RetryableError(Exception):
    """A rate limit or a server error. `retry_after_s` is the delay that the server requested."""

    def __init__(self, message: str, retry_after_s: float | None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class RemoteLLM:
    """The model `name`, written `PROVIDER:MODEL`, with PROVIDER a key of SERVICES.

    `base_url` overrides the provider's URL, and `timeout_s` the timeout of each request. The API
    key is read from the environment, and is redacted from replies and error messages.
    """

    supports_contact_sheets = True
    # Called before every request, including retries. Batch workers set it to share a rate limit.
    wait_for_rate_limit: ClassVar[Callable[[], object]] = staticmethod(lambda: None)

    def __init__(
        self, name: str, base_url: str | None = None, timeout_s: float | None = None
    ) -> None:
        service_name, _, self._model_name = name.partition(":")
        if service_name not in SERVICES or not self._model_name:
            raise RequestError(
                f"Name a model as PROVIDER:MODEL, such as ollama:qwen3-vl. The providers are "
                f"{', '.join(SERVICES)}; openai with --base-url reaches any compatible server."
            )
        service = SERVICES[service_name]
        key_variable = service.key_variables[0]
        self.name = name
        self._service = service
        self._timeout_s = timeout_s
        self._url = base_url or _read_first_variable(service.url_variables) or service.default_url
        if not _is_valid_base_url(self._url):
            raise RequestError(
                "--base-url must look like http://localhost:8000/v1. An API key belongs in "
                f"{key_variable}, not in the URL."
            )
        self.endpoint = self._url.rstrip("/")
        self._api_key = _read_first_variable(service.key_variables)
        if not self._api_key and service.needs_key and self._url == service.default_url:
            raise ProviderError(f"{name} needs an API key. Set {key_variable}.")
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise ProviderError(f"{key_variable} must contain only printable ASCII characters.")
        self._supports_response_format = service.integration == "openai"
        self._chat_model = self._create_chat_model(timeout_s or REPLY_TIMEOUT_S)

    def ping(self) -> None:
        """Send a minimal request, and raise `ProviderError` if it fails."""
        chat_model = self._create_chat_model(self._timeout_s or PING_TIMEOUT_S)
        self._send_with_retries(chat_model, [HumanMessage("Reply with the word OK.")])

    def complete(
        self,
        messages: Sequence[BaseMessage],
        tools: Sequence[dict[str, Any]] = (),
        schema: dict[str, Any] | None = None,
        on_text: TextCallback | None = None,
    ) -> AIMessage:
        """Implement `Provider.complete`. `schema` is sent until the server rejects it once."""
        chat_model = self._chat_model.bind_tools(tools) if tools else self._chat_model
        if (
            schema
            and self._supports_response_format
            and self._chat_model.use_responses_api is False
        ):
            json_schema = {"name": schema["title"], "schema": schema}
            body = {"response_format": {"type": "json_schema", "json_schema": json_schema}}
            try:
                return self._send_with_retries(chat_model.bind(extra_body=body), messages)
            except ProviderError as error:
                if not any(field in str(error) for field in ("response_format", "json_schema")):
                    raise
                self._supports_response_format = False  # The prompt also contains the schema.
        return self._send_with_retries(chat_model, messages, on_text)

    def _create_chat_model(self, timeout_s: float) -> Any:
        from langchain.chat_models import init_chat_model

        options: dict[str, Any] = {"max_retries": 0, "timeout": timeout_s}
        if self._service.integration == "openai":
            from openai import Timeout

            options["timeout"] = Timeout(timeout_s, connect=CONNECT_TIMEOUT_S)
            options["stream_usage"] = True
            if self._url != self._service.default_url:
                options["use_responses_api"] = False  # Other servers rarely implement it.
        elif self._service.integration == "google_genai":
            # On every request, this integration warns of each schema keyword that it omits.
            logging.getLogger("langchain_google_genai").setLevel(logging.ERROR)
            options["max_retries"] = 1  # Here it counts attempts, and 0 selects the default.
        try:
            return init_chat_model(
                self._model_name,
                model_provider=self._service.integration,
                base_url=self._url,
                api_key=self._api_key or "none",  # The client libraries require a value.
                **options,
            )
        except ImportError as error:
            raise ProviderError(
                f"{self.name} needs an extra. In funscene's source directory, run: "
                f"pip install '.[{self._service.extra}]'"
            ) from error

    def _send_with_retries(
        self, chat_model: Any, messages: Sequence[BaseMessage], on_text: TextCallback | None = None
    ) -> AIMessage:
        """Send a request, retrying rate limits and server errors with exponential backoff."""
        retrying = Retrying(
            retry=retry_if_exception_type(_RetryableError),
            stop=stop_after_attempt(MAX_ATTEMPTS),
            wait=_compute_retry_delay_s,
            sleep=sleep,
            reraise=True,
        )
        try:
            return retrying(self._send_request, chat_model, messages, on_text)
        except _RetryableError as error:
            raise ProviderError(
                f"{error}\nThat was attempt {MAX_ATTEMPTS}. Run the command again later."
            ) from None

    def _send_request(
        self, chat_model: Any, messages: Sequence[BaseMessage], on_text: TextCallback | None
    ) -> AIMessage:
        RemoteLLM.wait_for_rate_limit()
        try:
            with disable_langsmith_tracing():
                if on_text:
                    reply = self._stream_reply(chat_model, messages, on_text)
                else:
                    reply = chat_model.invoke(list(messages))
            return AIMessage.model_validate_json(self._redact_key(reply.model_dump_json()))
        except Exception as error:  # Each provider's client has its own exception types.
            # Not chained, because the client's exception may contain the API key.
            raise self._translate_error(error) from None

    def _stream_reply(
        self, chat_model: Any, messages: Sequence[BaseMessage], on_text: TextCallback
    ) -> AIMessage:
        accumulated = None
        emitted_length = 0
        for chunk in chat_model.stream(list(messages)):
            accumulated = chunk if accumulated is None else accumulated + chunk
            text = self._redact_key(accumulated.text)
            # A suffix that could be the start of the API key is withheld until more text arrives.
            safe_length = len(text) - self._measure_key_prefix(text)
            if safe_length > emitted_length:
                on_text(text[emitted_length:safe_length])
                emitted_length = safe_length
        assert accumulated is not None  # LangChain raises on an empty stream.
        if remaining_text := self._redact_key(accumulated.text)[emitted_length:]:
            on_text(remaining_text)
        reply = message_chunk_to_message(accumulated)
        assert isinstance(reply, AIMessage)
        return reply

    def _measure_key_prefix(self, text: str) -> int:
        """Return the length of the longest API key prefix that ends `text`, or 0 if under 4."""
        lengths = range(len(self._api_key), 3, -1)
        return next((length for length in lengths if text.endswith(self._api_key[:length])), 0)

    def _redact_key(self, text: str) -> str:
        if len(self._api_key) < MIN_SECRET_LENGTH:
            return text
        return text.replace(self._api_key, "[key]")

    def _translate_error(self, error: Exception) -> _RetryableError | ProviderError:
        """Classify a client library's `error`, and describe it without the API key."""
        status_code = _get_status_code(error)
        if status_code is None and isinstance(error, PARSE_ERRORS):
            reason = "its reply does not follow the provider's protocol."
        else:
            reason = shorten(self._redact_key(str(error)), 300, placeholder="...")
        message = f"{self.name} at {self.endpoint} failed: {reason}"
        is_transient = status_code is not None and (status_code == 429 or status_code >= 500)
        is_quota_error = "quota" in f"{getattr(error, 'type', '')} {getattr(error, 'code', '')}"
        if not is_transient or is_quota_error:
            return ProviderError(f"{message}\n{self._suggest_fix(error, status_code)}")
        retry_after_s = _parse_retry_after_s(error)
        if retry_after_s is not None and retry_after_s > MAX_RETRY_DELAY_S:
            return ProviderError(
                f"{message}\nIt asks for a wait of {retry_after_s:.0f} s. "
                "Run the command again then."
            )
        return _RetryableError(message, retry_after_s)

    def _suggest_fix(self, error: Exception, status_code: int | None) -> str:
        type_names = " ".join(type(cause).__name__ for cause in _iterate_causes(error))
        if status_code in (401, 403) or "API key" in str(error):
            return f"It refused the key. Check {self._service.key_variables[0]}."
        if status_code == 404:
            return (
                f"Check that it has a model named {self._model_name!r}, and the URL (often .../v1)."
            )
        if status_code == 429:
            return "The account's quota is exhausted."
        if "context" in str(error).lower():
            return "Increase the model's context length to 32,000 tokens or more."
        if "Timeout" in type_names and "ConnectTimeout" not in type_names:
            return "The request timed out. For a slow model, raise --timeout."
        if "Connect" in type_names:
            return (
                "The server is unreachable, or closed the connection. Check that it is running, "
                "and --base-url."
            )
        return "Check --base-url, and that the model supports tools and images."


def _read_first_variable(names: Sequence[str]) -> str:
    """Return the first non-empty value of the environment variables `names`, or ""."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _is_valid_base_url(url: str) -> bool:
    """Return whether `url` is HTTP or HTTPS, with a host and with no credentials or query."""
    try:
        parts = urlsplit(url)
        has_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_address and not parts.username and not parts.query


def _compute_retry_delay_s(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, _RetryableError) and error.retry_after_s is not None:
        return error.retry_after_s
    return wait_exponential(multiplier=INITIAL_BACKOFF_S)(state)


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _get_status_code(error: Exception) -> int | None:
    """Return the HTTP status code of `error` or of one of its causes, or None."""
    for cause in _iterate_causes(error):
        for attribute in ("status_code", "code"):
            if isinstance(code := getattr(cause, attribute, None), int):
                return code
    return None


def _parse_retry_after_s(error: Exception) -> float | None:
    """Return the delay in the response's Retry-After header, which holds seconds or a date."""
    for cause in _iterate_causes(error):
        headers = getattr(getattr(cause, "response", None), "headers", {})
        if value := headers.get("retry-after"):
            try:
                if value.replace(".", "", 1).isdecimal():
                    delay_s = float(value)
                else:
                    delay_s = parsedate_to_datetime(value).timestamp() - time()
            except ValueError:
                return None
            return max(delay_s, 0.01)
    return None
