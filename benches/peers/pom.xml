<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>trundle</groupId>
  <artifactId>peers</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.edgent</groupId>
      <artifactId>edgent-providers-direct</artifactId>
      <version>1.2.0</version>
    </dependency>
    <dependency>
      <groupId>org.apache.edgent</groupId>
      <artifactId>edgent-connectors-mqtt</artifactId>
      <version>1.2.0</version>
    </dependency>
  </dependencies>
</project>
