"""The kinds, as pydantic models. The CRDs are generated from them."""
