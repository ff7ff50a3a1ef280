trials: 100
keyword_hours: 1.0
heads:
  t_a:
    scale: 2.0
    offset: 1.0
    eer: 50.0
    equal_error: 0.0
    false_alarms:
      1.0: 2.0
      10.0: 1.0
    search:
      1.0: 4.0
      100.0: 2.0
