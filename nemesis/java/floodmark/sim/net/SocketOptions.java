package floodmark.sim.net;

import java.net.SocketOption;
import java.net.StandardSocketOptions;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;

/** A socket's options. A program can set them and read them back, and they change nothing. */
final class SocketOptions {
  static final int BUFFER_SIZE = 1 << 17;

  private static final Map<SocketOption<?>, Object> DEFAULTS =
      Map.of(
          StandardSocketOptions.SO_KEEPALIVE, false,
          StandardSocketOptions.SO_LINGER, -1,
          StandardSocketOptions.SO_RCVBUF, BUFFER_SIZE,
          StandardSocketOptions.SO_REUSEADDR, false,
          StandardSocketOptions.SO_SNDBUF, BUFFER_SIZE,
          StandardSocketOptions.TCP_NODELAY, false);

  static final Set<SocketOption<?>> SUPPORTED = DEFAULTS.keySet();

  private final Map<String, Object> values = new HashMap<>();

  <T> void set(SocketOption<T> option, T value) {
    values.put(option.name(), value);
  }

  <T> T get(SocketOption<T> option) {
    return option.type().cast(values.getOrDefault(option.name(), DEFAULTS.get(option)));
  }
}
