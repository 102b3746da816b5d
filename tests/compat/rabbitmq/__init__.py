"""One suite for the rabbitmq dialect, RabbitMQ 3.10 and RabbitMQ 4.2."""
