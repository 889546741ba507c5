"""The server: one core, under an HTTP and a gRPC front."""
