"""The published experiments behind soundrisk's methods, run again through its public interface."""
