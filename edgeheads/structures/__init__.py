"""The result types that all higher layers use."""
