"""The PoC routes and what runs behind them. It knows the engine only through `engine.Engine`."""
