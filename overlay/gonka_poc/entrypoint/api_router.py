"""`python -m gonka_poc.entrypoint.api_router`: vLLM's own server, with its own flags."""

from gonka_poc.plugin import register


def main() -> None:
    register()

    from vllm.entrypoints.launchers.api_server.entry import main as serve

    serve()  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    main()
