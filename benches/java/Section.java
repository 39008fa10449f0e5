import java.util.HashMap;
import java.util.Map;

/** Settings that are taken out as they are read, so that none is ignored. */
final class Section {
  private final Map<String, String> unread = new HashMap<>();

  /** Reads KEY=VALUE words, of which a key's last wins. */
  static Section parse(String words) {
    var section = new Section();
    for (String word : words.split(" ")) {
      String[] pair = word.split("=", 2);
      Settings.require(pair.length == 2, "`" + word + "` is not KEY=VALUE");
      section.unread.put(pair[0], pair[1]);
    }
    return section;
  }

  int number(String key) {
    Settings.require(unread.containsKey(key), key + " is not set");
    return number(key, 0);
  }

  int number(String key, int fallback) {
    String value = unread.remove(key);
    int number = value == null ? fallback : Integer.parseInt(value);
    Settings.require(number >= 0, key + " is negative");
    return number;
  }

  /** Whether the value is {@code other} rather than the default, {@code usual}. */
  boolean choice(String key, String usual, String other) {
    String value = unread.remove(key);
    boolean known = value == null || value.equals(usual) || value.equals(other);
    Settings.require(known, key + " must be " + usual + " or " + other);
    return other.equals(value);
  }

  Section section(String prefix) {
    var section = new Section();
    for (String key : unread.keySet().stream().filter(key -> key.startsWith(prefix)).toList()) {
      section.unread.put(key.substring(prefix.length()), unread.remove(key));
    }
    return section;
  }

  /** For settings that a client or a broker checks itself. */
  Map<String, String> rest() {
    return Map.copyOf(unread);
  }

  void checkAllRead() {
    Settings.require(unread.isEmpty(), "unknown settings: " + unread.keySet());
  }
}
