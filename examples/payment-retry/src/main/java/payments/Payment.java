package payments;

import java.util.regex.Pattern;

/** An order to charge a card. Its record has the id as key and "CARD CENTS" as value. */
record Payment(String id, String card, long cents) {
  private static final Pattern VALUE = Pattern.compile("(\\S+) (\\d{1,12})");

  static Payment parse(String key, String value) {
    var fields = VALUE.matcher(value == null ? "" : value);
    if (key == null || !fields.matches()) {
      throw new IllegalArgumentException("not a payment");
    }
    return new Payment(key, fields.group(1), Long.parseLong(fields.group(2)));
  }
}
