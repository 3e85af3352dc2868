//! Articles, manifests, postage, keys and wildmats. Nothing here does I/O or reads a clock.
